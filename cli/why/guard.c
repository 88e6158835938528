#include "cli/why/guard.h"

#include "base/files.h"
#include "base/now.h"
#include "base/proc.h"
#include "client/attach/attach.h"
#include "client/collectors.h"

#include <signal.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ORPHANED_SIGNAL = SIGUSR2, ATTEMPTS = 5, PAUSE_MS = 200 };

static void await_death_of(int parent) {
    sigset_t orphaned;
    sigemptyset(&orphaned);
    sigaddset(&orphaned, ORPHANED_SIGNAL);
    sigprocmask(SIG_BLOCK, &orphaned, NULL);
    prctl(PR_SET_PDEATHSIG, ORPHANED_SIGNAL);
    while (getppid() == parent)
        sigwaitinfo(&orphaned, NULL);
}

/* The parent's attach or scan may go on for a moment without it. */
static void detach(int pid, int64_t started_ms) {
    struct error err;
    for (int i = 0; i < ATTEMPTS; i++) {
        sleep_ms(PAUSE_MS);
        if (proc_started_ms(pid) != started_ms)
            return;
        if (client_find(pid, &(struct traced){0}, &err) &&
            client_detach(pid, &(struct attach_result){0}, &err))
            return;
    }
}

int guard_start(int pid, int64_t started_ms) {
    int parent = getpid();
    int guard = fork();
    if (guard)
        return MAX(guard, 0);
    prctl(PR_SET_NAME, "mtrace-guard");
    setsid();                           /* so that a kill of the parent's group spares it */
    file_close_from(STDERR_FILENO + 1); /* among them are the locks on other processes */
    await_death_of(parent);
    detach(pid, started_ms);
    _exit(0);
}

void guard_dismiss(int guard) {
    if (guard && !waitpid(guard, NULL, WNOHANG) && !kill(guard, SIGKILL))
        waitpid(guard, NULL, 0);
}
