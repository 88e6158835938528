/* clock_stub.h: clock.h for the other processors. No clock source has this name, so events are
 * ordered by a shared counter, and cpu_clock is never called. */
#pragma once
#include <stdint.h>

#define CPU_CLOCK_NAME "(none)"

static inline uint64_t cpu_clock(uintptr_t *zero) {
    return *zero = 0;
}
