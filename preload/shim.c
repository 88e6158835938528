#include "preload/shim.h"

#include <stdarg.h>
#include <string.h>

struct process_block shim_no_block;
struct shim shim = {.block = &shim_no_block};
SHIM_THREAD_LOCAL struct this_thread this_thread;

void shim_new_generation(void) {
    static _Atomic uint64_t latest;
    /* Seq_cst, with the load in find_idle_recorder: publishes what made the change needed. */
    atomic_store(shim.generation, atomic_fetch_add(&latest, 1) + 1);
}

void shim_stop(enum shim_phase phase) {
    shim.phase = phase;
    if (shim.generation)
        shim_new_generation();
}

void shim_complain(const char *part, ...) {
    char line[1024] = "mtrace: ";
    size_t length = sizeof "mtrace: " - 1;
    va_list parts;
    va_start(parts, part);
    for (; part; part = va_arg(parts, const char *))
        for (; *part && length < sizeof line - 1; part++)
            line[length++] = (char)((unsigned char)*part < ' ' || *part == 0x7f ? '?' : *part);
    va_end(parts);
    if (shim.complaint) {
        memcpy(shim.complaint, line + strlen("mtrace: "), length - strlen("mtrace: "));
        return;
    }
    line[length++] = '\n';
    syscall(SYS_write, STDERR_FILENO, line, length);
}

char *shim_put_number(char *at, long number) {
    if (number < 0) {
        *at++ = '-';
        number = -number;
    }
    long unit = 1;
    while (number / unit >= 10)
        unit *= 10;
    for (; unit; unit /= 10)
        *at++ = (char)('0' + number / unit % 10);
    *at = 0;
    return at;
}

uint64_t shim_block_signals(void) {
    uint64_t all = UINT64_MAX, before = 0;
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, &before, sizeof all);
    return before;
}

void shim_restore_signals(uint64_t mask) {
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof mask);
}

enum { UNLOCKED, LOCKED, CONTENDED };

bool shim_lock_within(_Atomic uint32_t *lock, uint32_t patience_us) {
    uint32_t expected = UNLOCKED;
    if (!atomic_compare_exchange_strong(lock, &expected, LOCKED))
        while (atomic_exchange(lock, CONTENDED) != UNLOCKED)
            if (!futex_wait(lock, CONTENDED, patience_us) && patience_us != SHIM_FOR_EVER)
                return false;
    return true;
}

void shim_lock(_Atomic uint32_t *lock) {
    shim_lock_within(lock, SHIM_FOR_EVER);
}

void shim_unlock(_Atomic uint32_t *lock) {
    if (atomic_exchange(lock, UNLOCKED) == CONTENDED)
        syscall(SYS_futex, lock, FUTEX_WAKE, 1, NULL, NULL, 0);
}
