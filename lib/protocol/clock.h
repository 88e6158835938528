/* clock.h: the processor's own clock, which orders the events of different threads.
 *
 * CPU_CLOCK_NAME is the kernel's name for it as a clock source; it is used only if the kernel uses
 * it too. cpu_clock reads it after all earlier loads. It sets `*zero` to 0, but the processor knows
 * that only once it has the reading: a load from an address with `*zero` added therefore comes
 * after the reading, which costs less than a second fence. */
#pragma once
#if defined(__x86_64__)
#include "protocol/clock_x86_64.h"
#elif defined(__aarch64__)
#include "protocol/clock_aarch64.h"
#endif
