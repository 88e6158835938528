/* futex.h: waits and wakes that work across processes. Both may change errno. */
#pragma once
#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* Sleeps while `*word` is `expected`. False only if the time ran out. */
static inline bool futex_wait(_Atomic uint32_t *word, uint32_t expected, int64_t timeout_us) {
    struct timespec timeout = {timeout_us / 1000000, timeout_us % 1000000 * 1000};
    return !syscall(SYS_futex, word, FUTEX_WAIT, expected, &timeout, NULL, 0) || errno != ETIMEDOUT;
}

static inline void futex_wake(_Atomic uint32_t *word) {
    syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}
