/* The program clones a middle process, which clones the collector and ends. Neither clone has an
 * exit signal, and the collector is left an orphan, so the program has no new child. Pid 1 and
 * subreapers would adopt that orphan; for them the middle process stays, as the "keeper". */
#include "preload/process/launch.h"

#include "preload/libc/libc.h"
#include "preload/process/wait.h"
#include "preload/shim.h"
#include "protocol/attach.h"
#include "protocol/pages.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

enum {
    STACK_BYTES = 32768,
    READY_TIMEOUT_MS = 20000,
    NUMBER_COUNT = 4, /* on the collector's command line: see protocol/launch.h */
    USUAL_FD_LIMIT = 1024,
};

struct launch {
    _Alignas(16) char stacks[2][STACK_BYTES];
    char numbers[NUMBER_COUNT][24];
    char *arguments[NUMBER_COUNT + 3]; /* with the path, the protocol's id and a NULL */
    int fds[LAUNCH_FD_END];
    bool stays; /* the middle process remains the collector's parent */
};

/* If there is none, the result says where it should be. */
static const char *find_collector(void) {
    static char path[PATH_MAX];
    static const char *const places[] = COLLECTOR_PLACES;
    Dl_info self;
    if (*path && !access(path, X_OK))
        return path;
    char *end = NULL;
    if (dladdr(&shim, &self) && realpath(self.dli_fname, path))
        end = strrchr(path, '/');
    for (size_t i = 0; end && i < sizeof places / sizeof *places; i++) {
        if ((size_t)(end - path) + strlen(places[i]) >= sizeof path)
            break;
        memcpy(end, places[i], strlen(places[i]) + 1);
        if (!access(path, X_OK))
            return path;
    }
    if (!end)
        *path = 0;
    if (shim.spare_collector)
        return shim.spare_collector;
    if (!end)
        return "mtrace-collector, as the library is gone";
    return path;
}

static int spawn(int (*function)(void *), char *stack, int flags, struct launch *launch) {
    int pid = libc_clone(function, stack + STACK_BYTES, flags, launch);
    /* Emulators insist on the usual exit signal. */
    if (pid < 0 && errno == EINVAL)
        return libc_clone(function, stack + STACK_BYTES, flags | SIGCHLD, launch);
    return pid;
}

static int become_collector(void *argument) {
    struct launch *launch = argument;
    setsid();
    for (int fd = LAUNCH_FD_POOL; fd < LAUNCH_FD_END; fd++)
        launch->fds[fd] = fcntl(launch->fds[fd], F_DUPFD_CLOEXEC, LAUNCH_FD_END);
    for (int fd = LAUNCH_FD_POOL; fd < LAUNCH_FD_END; fd++)
        dup2(launch->fds[fd], fd);
    syscall(SYS_execve, launch->arguments[0], launch->arguments, shim.environment);
    int cause = -errno;
    syscall(SYS_write, LAUNCH_FD_READY, &cause, sizeof cause);
    return 127;
}

static int be_middle(void *argument) {
    struct launch *launch = argument;
    /* Named even if it does not stay: should the program be killed now, it becomes an orphan that
     * the wait hooks of some reaper must recognise. */
    syscall(SYS_prctl, PR_SET_NAME, KEEPER_NAME);
    if (launch->stays)
        setsid();
    spawn(become_collector, launch->stacks[1], CLONE_VM | CLONE_VFORK, launch);
    if (launch->stays) {
        if (syscall(SYS_close_range, 0, ~0U, 0))
            for (int fd = 0; fd < USUAL_FD_LIMIT; fd++)
                close(fd);
        while (syscall(SYS_wait4, -1, NULL, __WALL, NULL) > 0)
            continue;
    }
    return 0;
}

/* The collector's pid; or 0 if it has explained itself or died; or minus an errno. */
static int run_and_await(struct launch *launch, int ready[2]) {
    /* Pid 1 and subreapers would adopt an orphaned collector, and `wait` would then see it. */
    launch->stays = wait_adopts_orphans();
    uint64_t mask = shim_block_signals();
    int middle =
        spawn(be_middle, launch->stacks[0], launch->stays ? 0 : CLONE_VM | CLONE_VFORK, launch);
    int answer = middle < 0 ? -errno : 0;
    syscall(SYS_close, ready[1]);
    if (middle > 0 && !launch->stays)
        syscall(SYS_wait4, middle, NULL, __WALL, NULL);
    if (middle > 0 && launch->stays)
        wait_note_keeper(middle);
    struct pollfd readable = {.fd = ready[0], .events = POLLIN};
    if (middle > 0 && syscall(SYS_ppoll, &readable, 1,
                              &(struct timespec){READY_TIMEOUT_MS / 1000, 0}, NULL, 0) > 0)
        syscall(SYS_read, ready[0], &answer, sizeof answer);
    shim_restore_signals(mask);
    syscall(SYS_close, ready[0]);
    return answer;
}

static bool look_at(const char *path, struct stat *status, int flags) {
    return !syscall(SYS_newfstatat, AT_FDCWD, path, status, flags); /* `stat` is of glibc 2.33 */
}

/* After unshare or setns. A first child there would be its init, and end it by exiting. */
static bool children_get_another_pid_namespace(void) {
    struct stat own, childrens;
    const char *path = "/proc/self/ns/pid_for_children";
    if (!look_at("/proc/self/ns/pid", &own, 0))
        return false;
    if (look_at(path, &childrens, 0))
        return own.st_ino != childrens.st_ino;
    /* The link leads nowhere while that namespace has no process yet. */
    return errno == ENOENT && look_at(path, &childrens, AT_SYMLINK_NOFOLLOW);
}

static bool leave_to_mtracer(struct outside_launch *order, const struct pool_handle *pool,
                             unsigned flags) {
    *order = (struct outside_launch){
        .pool_fd = pool->fd, .unit_count = pool->unit_count, .flags = flags};
    syscall(OUTSIDE_LAUNCH_SYSCALL, order);
    if (!order->is_done)
        shim_complain("no collector was started for it", NULL);
    return order->is_done;
}

static void set_arguments(struct launch *launch, const char *path, const struct pool_handle *pool,
                          unsigned flags) {
    long numbers[NUMBER_COUNT] = {shim.pid, pool->shm_id, pool->unit_count, flags};
    launch->arguments[0] = (char *)path;
    for (int i = 0; i < NUMBER_COUNT; i++) {
        shim_put_number(launch->numbers[i], numbers[i]);
        launch->arguments[1 + i] = launch->numbers[i];
    }
    launch->arguments[1 + NUMBER_COUNT] = PROTOCOL_ID;
}

bool launch_collector(const struct pool_handle *pool, unsigned flags) {
    shim.collector_pid = 0;
    if (shim.outside_launch)
        return leave_to_mtracer(shim.outside_launch, pool, flags);
    if (children_get_another_pid_namespace()) {
        shim_complain("cannot start a collector, as this process's children go into another pid "
                      "namespace; it runs untraced",
                      NULL);
        return false;
    }
    struct launch *launch = pages_new(sizeof *launch);
    const char *path = find_collector();
    int proc = (int)syscall(SYS_openat, AT_FDCWD, "/proc/self", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (proc < 0)
        path = "without /proc";
    int ready[2], answer;
    if (!launch || proc < 0 || pipe2(ready, O_CLOEXEC)) {
        answer = -errno;
    } else {
        set_arguments(launch, path, pool, flags);
        launch->fds[LAUNCH_FD_POOL] = pool->fd < 0 ? proc : pool->fd;
        launch->fds[LAUNCH_FD_PROC] = proc;
        launch->fds[LAUNCH_FD_READY] = ready[1];
        answer = run_and_await(launch, ready);
    }
    if (proc >= 0)
        syscall(SYS_close, proc);
    pages_free(launch, sizeof *launch);
    if (answer < 0)
        shim_complain("cannot start ", path, ": ", libc_error_text(-answer),
                      answer == -EAGAIN ? " (see its RLIMIT_NPROC and pids.max)" : "",
                      "; the program runs untraced", NULL);
    else if (!answer)
        shim_complain("the collector did not start; the program runs untraced", NULL);
    shim.collector_pid = MAX(answer, 0);
    return answer > 0;
}
