#include "preload/probes.h"

#include "protocol/futex.h"

static uintptr_t word_of(uintptr_t address) {
    return address & -sizeof(uint32_t);
}

/* A wait reads the word, and gives up at once. */
bool probe_is_readable(uintptr_t address) {
    enum { UNLIKELY_VALUE = 0x5ca1ab1e };
    int saved = errno;
    long result = syscall(SYS_futex, word_of(address), FUTEX_WAIT_PRIVATE, UNLIKELY_VALUE,
                          &(struct timespec){0}, NULL, 0);
    bool is_readable = !result || errno != EFAULT;
    errno = saved;
    return is_readable;
}

/* The kernel adds 0 to the word, atomically, and wakes nobody. */
bool probe_is_writable(uintptr_t address) {
    static uint32_t has_no_waiters;
    int saved = errno;
    long result = syscall(SYS_futex, &has_no_waiters, FUTEX_WAKE_OP_PRIVATE, 0, 0L,
                          word_of(address), FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 0xfff));
    errno = saved;
    return result >= 0;
}
