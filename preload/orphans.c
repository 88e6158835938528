#include "preload/orphans.h"

#include "preload/real.h"
#include "preload/shim.h"

#include <fcntl.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

static __typeof__(wait4) *next_wait4;
static __typeof__(waitid) *next_waitid;
static __typeof__(wait3) *next_wait3;
static __typeof__(waitpid) *next_waitpid;
static __typeof__(wait) *next_wait;
static bool may_adopt; /* spares other processes a system call that a sandbox may forbid */

bool orphans_come_here(void) {
    int is_subreaper = 0;
    syscall(SYS_prctl, PR_GET_CHILD_SUBREAPER, &is_subreaper);
    return is_subreaper || getpid() == 1;
}

void orphans_resolve(void) {
    next_wait4 = real_lookup("wait4");
    next_wait3 = real_lookup("wait3");
    next_waitpid = real_lookup("waitpid");
    next_wait = real_lookup("wait");
    next_waitid = real_lookup("waitid");
    may_adopt = orphans_come_here();
}

void orphans_note_subreaper(void) {
    may_adopt = true;
}

static bool must_filter(bool waits_for_any) {
    shim_start();
    return waits_for_any && (may_adopt || shim.pid == 1) && orphans_come_here();
}

static bool is_collector(pid_t pid) {
    char path[32], name[20] = "";
    stpcpy(shim_put_number(stpcpy(path, "/proc/"), pid), "/comm");
    long fd = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0) {
        syscall(SYS_read, fd, name, sizeof name - 1);
        syscall(SYS_close, fd);
    }
    return !strcmp(name, "mtrace-collecto\n") || !strcmp(name, "mtrace-wait\n");
}

/* Waits as `options` say, but consumes only collectors. Returns what the next wait would: the pid
 * of one of the program's own, or 0, or -1. */
static pid_t peek_past_collectors(int options) {
    for (int saved = errno;; errno = saved) {
        siginfo_t info = {0};
        if (next_waitid(P_ALL, 0, &info, options | WNOWAIT))
            return -1;
        bool is_ours = info.si_pid && is_collector(info.si_pid);
        errno = saved;
        if (!is_ours)
            return info.si_pid;
        next_waitid(P_PID, (id_t)info.si_pid, &info, (options & ~WNOWAIT) | WNOHANG);
    }
}

static pid_t filtered_wait(int *status, int options, struct rusage *usage) {
    for (int saved = errno;; errno = saved) {
        pid_t pid = peek_past_collectors(options | WEXITED);
        if (pid <= 0)
            return pid;
        pid = next_wait4(pid, status, options | WNOHANG, usage);
        if (pid > 0 || (pid < 0 && errno != ECHILD)) /* else another thread took it */
            return pid;
    }
}

EXPORT int waitid(idtype_t type, id_t wanted, siginfo_t *info, int options) {
    if (!must_filter(type == P_ALL && info))
        return next_waitid(type, wanted, info, options);
    for (int saved = errno;; errno = saved) {
        pid_t pid = peek_past_collectors(options);
        if (pid <= 0) {
            info->si_signo = info->si_pid = 0;
            return pid;
        }
        int failure = next_waitid(P_PID, (id_t)pid, info, options | WNOHANG);
        if (failure ? errno != ECHILD : info->si_pid)
            return failure;
    }
}

EXPORT pid_t wait4(pid_t wanted, int *status, int options, struct rusage *usage) {
    return must_filter(wanted == -1) ? filtered_wait(status, options, usage)
                                     : next_wait4(wanted, status, options, usage);
}

EXPORT pid_t wait3(int *status, int options, struct rusage *usage) {
    return must_filter(true) ? filtered_wait(status, options, usage)
                             : next_wait3(status, options, usage);
}

EXPORT pid_t waitpid(pid_t wanted, int *status, int options) {
    return must_filter(wanted == -1) ? filtered_wait(status, options, NULL)
                                     : next_waitpid(wanted, status, options);
}

EXPORT pid_t wait(int *status) {
    return must_filter(true) ? filtered_wait(status, 0, NULL) : next_wait(status);
}
