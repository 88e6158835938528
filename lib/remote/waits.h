/* waits.h: what becomes of a system call that our stop of its thread has cut short.
 *
 * Most go on by themselves, with the time that is left. A few can only fail with EINTR, as they do
 * after SIGSTOP, or start again. Those that have a timeout must fail: nothing says how much of it
 * has passed, and with a stop every second, one of three seconds would never end. */
#pragma once
#include <stdint.h>

enum wait_fate {
    WAIT_AS_USUAL, /* whatever the kernel does is right */
    WAIT_RESTARTS,
    WAIT_FAILS,
};

enum wait_fate wait_fate_of(int tid, long number, const uint64_t arguments[6]);
