#include "preload/process/wait.h"

#include "preload/hooks/real.h"
#include "preload/process/relatives.h"
#include "preload/shim.h"

#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

/* Short, since pid 1 loses the signals that come before it has handlers. */
enum { KEEPER_PATIENCE_MS = 200 };
enum { POLL_NS = 20000000 };

static __typeof__(wait4) *next_wait4;
static __typeof__(waitid) *next_waitid;
static __typeof__(wait3) *next_wait3;
static __typeof__(waitpid) *next_waitpid;
static __typeof__(wait) *next_wait;
static pid_t adopter; /* this process or an ancestor, if one was known to adopt orphans */
static pid_t keeper;

bool wait_adopts_orphans(void) {
    int is_subreaper = 0;
    syscall(SYS_prctl, PR_GET_CHILD_SUBREAPER, &is_subreaper);
    return is_subreaper || getpid() == 1;
}

void wait_resolve(void) {
    next_wait4 = real_lookup("wait4");
    next_wait3 = real_lookup("wait3");
    next_waitpid = real_lookup("waitpid");
    next_wait = real_lookup("wait");
    next_waitid = real_lookup("waitid");
    adopter = wait_adopts_orphans() ? getpid() : 0;
}

void wait_note_subreaper(void) {
    adopter = getpid();
}

void wait_note_keeper(pid_t pid) {
    keeper = pid;
}

static bool is_ours(pid_t pid) {
    struct proc_text name = relatives_read(pid, "/comm");
    return !strcmp(name.text, "mtrace-collecto\n") || !strcmp(name.text, "mtrace-wait\n") ||
           !strcmp(name.text, KEEPER_NAME "\n");
}

/* As by `strace -f`: then its stops are ours to resume, and its end is expected. */
static bool is_being_debugged_by_us(pid_t pid) {
    static const char field[] = "\nTracerPid:";
    struct proc_text status = relatives_read(pid, "/status");
    const char *at = strstr(status.text, field);
    return at && *relatives_read_thread(relatives_take_pid(&at), "/comm").text;
}

static bool reap_soon(pid_t pid) {
    for (int waited_ms = 0; waited_ms < KEEPER_PATIENCE_MS; waited_ms++) {
        if (syscall(SYS_wait4, pid, NULL, __WALL | WNOHANG, NULL))
            return true;
        syscall(SYS_ppoll, NULL, 0, &(struct timespec){0, 1000000}, NULL, 0);
    }
    return false;
}

void wait_reap_old_keeper(void) {
    if (!adopter)
        return;
    struct proc_text children = relatives_read_thread(getpid(), "/children");
    const char *at = children.text;
    for (pid_t pid; (pid = relatives_take_pid(&at)) && *at;)
        if (!strcmp(relatives_read(pid, "/comm").text, KEEPER_NAME "\n") && !reap_soon(pid) &&
            !kill(pid, SIGKILL))
            reap_soon(pid); /* its collector goes on, as an adopted one */
}

/* Debuggers wait for children of every kind until there is none; the keeper never ends first. */
static bool only_keeper_is_left(int options) {
    siginfo_t unused;
    if (!keeper || !(options & __WALL) ||
        !next_waitid(P_ALL, 0, &unused, WEXITED | WNOHANG | WNOWAIT))
        return false;
    char list[16];
    stpcpy(shim_put_number(list, keeper), " ");
    return !strcmp(relatives_read_thread(getpid(), "/children").text, list);
}

/* Where the kernel reaps for the program, no end of a child wakes a wait that the keeper holds up.
 * If it is the only child that needs __WALL, the wait can do without. If not, it must poll: an exec
 * hands that other child to the kernel too. */
static int without_keeper(int options) {
    struct sigaction action;
    if (!keeper || !(options & __WALL) || options & WNOHANG || sigaction(SIGCHLD, NULL, &action) ||
        (action.sa_handler != SIG_IGN && !(action.sa_flags & SA_NOCLDWAIT)))
        return options;
    struct proc_text children = relatives_read_thread(getpid(), "/children");
    const char *at = children.text;
    siginfo_t unused;
    for (pid_t pid; (pid = relatives_take_pid(&at)) && *at;)
        if (pid != keeper &&
            !next_waitid(P_PID, (id_t)pid, &unused, __WCLONE | WEXITED | WNOHANG | WNOWAIT))
            return options | WNOHANG;
    return options & ~__WALL;
}

/* Fails where a wait would: at a handler without SA_RESTART. The others run once it is over. */
static bool sleep_like_a_wait(void) {
    uint64_t held = 0;
    syscall(SYS_rt_sigprocmask, SIG_BLOCK, NULL, &held, sizeof held);
    for (int number = 1; number < NSIG; number++) {
        struct {
            uint64_t handler, flags, restorer, mask;
        } action = {0}; /* the kernel's, since libc's hides the snapshot signal's handler */
        syscall(SYS_rt_sigaction, number, NULL, &action, sizeof held);
        if (action.flags & SA_RESTART)
            held |= 1ULL << (number - 1);
    }
    return !syscall(SYS_ppoll, NULL, 0, &(struct timespec){0, POLL_NS}, &held, sizeof held);
}

/* A collector's end raises SIGCHLD. Whoever saw that counts on a wait that does not block. */
static bool hears_of_endings(void) {
    struct sigaction action;
    sigset_t blocked;
    return sigaction(SIGCHLD, NULL, &action) || action.sa_handler != SIG_DFL ||
           sigprocmask(SIG_BLOCK, NULL, &blocked) || sigismember(&blocked, SIGCHLD);
}

/* A sandbox may forbid the system calls that hiding collectors takes. */
static bool has_collectors_to_hide(void) {
    shim_start();
    return !shim.may_be_sandboxed && (adopter || shim.pid == 1) &&
           (getpid() == adopter || getpid() == 1);
}

void wait_reap_collectors(void) {
    int saved = errno;
    struct proc_text children = {0};
    if (has_collectors_to_hide() && !hears_of_endings())
        children = relatives_read_thread(getpid(), "/children");
    const char *at = children.text;
    for (pid_t pid; (pid = relatives_take_pid(&at)) && *at;) {
        siginfo_t info = {0};
        if (!next_waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT) && info.si_pid &&
            is_ours(pid) && !is_being_debugged_by_us(pid))
            next_waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG);
    }
    errno = saved;
}

static bool must_filter(bool waits_for_any) {
    if (!waits_for_any)
        wait_reap_collectors();
    return waits_for_any && has_collectors_to_hide();
}

/* Waits as `options` say, but consumes only collectors. Returns what the next wait would: a pid,
 * or 0, or -1. */
static pid_t peek_past_collectors(int options) {
    for (int saved = errno;; errno = saved) {
        if (only_keeper_is_left(options)) {
            errno = ECHILD;
            return -1;
        }
        siginfo_t info = {0};
        if (next_waitid(P_ALL, 0, &info, without_keeper(options) | WNOWAIT))
            return -1;
        if (!info.si_pid && !(options & WNOHANG)) {
            if (!sleep_like_a_wait())
                return -1;
            continue;
        }
        bool skips = info.si_pid && is_ours(info.si_pid) && !is_being_debugged_by_us(info.si_pid) &&
                     (options & WNOHANG || !hears_of_endings());
        errno = saved;
        if (!skips)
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
            info->si_signo = info->si_errno = info->si_code = info->si_pid = info->si_status = 0;
            info->si_uid = 0;
            return pid;
        }
        int failure = next_waitid(P_PID, (id_t)pid, info, options | WNOHANG);
        if (!failure && info->si_pid)
            return 0;
        if (failure && errno != ECHILD) /* else another thread took it */
            return failure;
    }
}

EXPORT pid_t wait4(pid_t wanted, int *status, int options, struct rusage *usage) {
    if (must_filter(wanted == -1))
        return filtered_wait(status, options, usage);
    return next_wait4(wanted, status, options, usage);
}

EXPORT pid_t wait3(int *status, int options, struct rusage *usage) {
    if (must_filter(true))
        return filtered_wait(status, options, usage);
    return next_wait3(status, options, usage);
}

EXPORT pid_t waitpid(pid_t wanted, int *status, int options) {
    if (must_filter(wanted == -1))
        return filtered_wait(status, options, NULL);
    return next_waitpid(wanted, status, options);
}

EXPORT pid_t wait(int *status) {
    if (must_filter(true))
        return filtered_wait(status, 0, NULL);
    return next_wait(status);
}
