#include "preload/process/late_faults.h"

#include "preload/shim.h"

enum { FAULT_COUNT = 5, REST_OF_EXIT_US = 1000000 };

static const int faults[FAULT_COUNT] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};
static struct sigaction programs[FAULT_COUNT];
static _Atomic uint32_t exiting_tid; /* a futex; 0 outside the wait */

static void hold(int signal, siginfo_t *info, void *context) {
    (void)context;
    uint32_t tid = (uint32_t)syscall(SYS_gettid);
    if (tid == exiting_tid || (info->si_code <= 0 && info->si_pid != shim.pid)) {
        late_faults_let_go();
        syscall(SYS_tgkill, shim.pid, tid, signal);
        return;
    }
    for (uint32_t exiting = exiting_tid; exiting; exiting = exiting_tid)
        futex_wait(&exiting_tid, exiting, SHIM_FOR_EVER);
    /* Not for ever: it may have a lock that the rest of the exit needs. Then it crashes again. */
    futex_wait(&exiting_tid, 0, REST_OF_EXIT_US);
}

void late_faults_hold(void) {
    uint32_t nobody = 0;
    if (shim.block->ring_count < 2 || shim.may_be_sandboxed ||
        !atomic_compare_exchange_strong(&exiting_tid, &nobody, (uint32_t)syscall(SYS_gettid)))
        return;
    struct sigaction ours = {.sa_sigaction = hold, .sa_flags = SA_SIGINFO};
    for (size_t i = 0; i < FAULT_COUNT; i++)
        sigaction(faults[i], &ours, &programs[i]);
}

void late_faults_let_go(void) {
    if (!exiting_tid)
        return;
    for (size_t i = 0; i < FAULT_COUNT; i++)
        sigaction(faults[i], &programs[i], NULL);
    exiting_tid = 0;
    futex_wake(&exiting_tid);
}
