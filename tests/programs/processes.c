/* How processes start, change and end. */
#include "cases.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <poll.h>
#include <sched.h>
#include <spawn.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

CASE(ends) {
    const char *how = arguments[0];
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    churn(1000);
    after(777);
    if (!strcmp(how, "exec"))
        execl("/bin/true", "true", (char *)NULL);
    if (!strcmp(how, "group"))
        kill(0, SIGKILL);
    if (!strcmp(how, "_exit"))
        _exit(3);
    if (!strcmp(how, "exit"))
        exit(4);
    raise(atoi(how));
}

static void *count_as_you_go(void *counter) {
    for (;;) {
        during(8);
        ++*(volatile long *)counter;
        free(before(40));
    }
}

CASE(until_killed) {
    long *counters =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, open(arguments[0], O_RDWR), 0);
    start_thread(count_as_you_go, counters);
    start_thread(count_as_you_go, counters + 1);
    say("ready\n");
    count_as_you_go(counters + 2);
}

static void *allocate_now_and_then(void *unused) {
    for (;; usleep(10000))
        churn(1);
    return unused;
}

/* Its last flush blocks, after the tracer's exit handler, until the test reads. */
CASE(exits_slowly) {
    static char buffer[1 << 20];
    start_thread(allocate_now_and_then, NULL);
    setvbuf(stdout, buffer, _IOFBF, sizeof buffer);
    printf("%500000d", 1);
}

CASE(exit_under_threads) {
    static long counters[2];
    start_thread(count_as_you_go, counters);
    start_thread(count_as_you_go, counters + 1);
    churn(10000);
    after(5);
}

CASE(grows_on_request) {
    for (int step = 0; step < atoi(arguments[0]); step++) {
        after(1 << 20);
        await_test();
    }
}

CASE(floods_on_request) {
    await_test();
    churn(2000000);
    await_test();
}

CASE(becomes_daemon) {
    before(100);
    if (fork())
        _exit(0);
    setsid();
    if (fork())
        exit(0);
    char *program = arguments[-2];
    memset(program, 'x', strlen(program));
    CHECK(!chroot(arguments[0]) || geteuid());
    CHECK(!chdir("/") && (!setuid(65534) || geteuid()));
    umask(0);
    clearenv();
    syscall(SYS_close_range, 0, ~0U, 0);
    churn(100000);
    after(200);
    raise(SIGUSR1);
}

/* The daemon goes on when the test has seen the first process's collector finish. */
CASE(outlives_its_parent) {
    await_test();
    if (fork())
        exit(0);
    await_test();
    if (!strcmp(arguments[0], "thread")) {
        pthread_join(start_thread(allocate_in_thread, NULL), NULL);
    } else {
        pid_t child = fork();
        if (!child)
            _exit(0);
        await_success(child);
        during(30);
    }
    raise(SIGUSR1);
}

static _Atomic int stop;
static _Atomic long made[2];

static void *keep_allocating(void *counter) {
    while (!stop) {
        during(8);
        ++*(_Atomic long *)counter;
        if (*(_Atomic long *)counter % 1024 == 0)
            usleep(100);
    }
    return NULL;
}

static int dawdle(struct dl_phdr_info *info, size_t size, void *unused) {
    return keep(info) && size && !unused && !usleep(200);
}

static void *hold_loader_lock(void *unused) {
    while (!stop)
        dl_iterate_phdr(dawdle, NULL);
    return unused;
}

CASE(fork_among_threads) {
    void *inherited = before(1000);
    pthread_t threads[] = {start_thread(keep_allocating, &made[0]),
                           start_thread(keep_allocating, &made[1]),
                           start_thread(hold_loader_lock, NULL)};
    for (unsigned i = 0; i < 20; i++) {
        pid_t child = i % 2 ? fork() : _Fork();
        if (!child) {
            char line[64];
            free(inherited);
            branch(5, i, after, 50);
            snprintf(line, sizeof line, "%d %ld\n", getpid(), made[0] + made[1]);
            say(line);
            _exit(0);
        }
        await_success(child);
    }
    stop = 1;
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
    dprintf(STDOUT_FILENO, "%d %ld\n", getpid(), made[0] + made[1]);
}

CASE(raw_clone) {
    before(10);
    pid_t child = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
    if (!child) {
        during(20);
        exit(0);
    }
    await_success(child);
    after(30);
}

CASE(fork_into_pid_namespace) {
    before(10);
    CHECK(!unshare(CLONE_NEWUSER | CLONE_NEWPID));
    pid_t child = fork();
    if (!child) {
        during(20);
        exit(0);
    }
    await_success(child);
}

/* To the collectors, the daemon's pid is that of some other process. */
CASE(daemon_in_pid_namespace) {
    before(10);
    CHECK(!unshare(CLONE_NEWUSER | CLONE_NEWPID));
    await_test();
    if (fork()) {
        wait(NULL);
        return;
    }
    pid_t parent = fork();
    if (parent) {
        await_success(parent);
        say("orphaned\n");
        wait(NULL);
    } else if (!fork()) {
        during(20);
        await_test();
        after(30);
        exit(0);
    }
    _exit(0);
}

CASE(spawns) {
    before(10);
    pid_t child = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
    if (!child) {
        execl("/no/such/program", "none", (char *)NULL);
        exit(0); /* NOLINT(clang-analyzer-unix.Vfork): a common mistake, which runs our handler */
    }
    await_success(child);
    CHECK(!posix_spawn(&child, "/bin/true", NULL, NULL, (char *[]){"true", NULL}, environ));
    await_success(child);
    CHECK(!system("true"));
    after(20);
}

static void *grow_later(void *unused) {
    await_test();
    after(1 << 20);
    await_test();
    return unused;
}

/* The thread that vforked has no event afterwards. */
CASE(vfork_child_exits) {
    before(10);
    pthread_t thread = start_thread(grow_later, NULL);
    pid_t child = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
    if (!child) {
        if (arguments[0]) /* NOLINT(clang-analyzer-unix.Vfork) */
            execl("/no/such/program", "none", (char *)NULL);
        exit(0); /* NOLINT(clang-analyzer-unix.Vfork) */
    }
    await_success(child);
    say("ready\n");
    pthread_join(thread, NULL);
}

CASE(spike_then_leak) {
    void *spike = before(100 << 20);
    await_test();
    free(spike);
    await_test();
    after(20 << 20);
    await_test();
}

CASE(sleeps) {
    say("ready\n");
    CHECK(poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, -1) == 1);
}

CASE(forks_once) {
    pid_t child = fork();
    if (!child)
        _exit(getpid() != 1);
    await_success(child);
}

CASE(forks_undumpable) {
    prctl(PR_SET_DUMPABLE, 0);
    pid_t child = fork();
    if (!child)
        exit(!during(20));
    await_success(child);
}

CASE(execs_itself) {
    after(arguments[0] ? 1 : 2);
    if (arguments[0])
        execl(arguments[-2], arguments[-2], "execs_itself", (char *)NULL);
}

CASE(notices_nothing) {
    CHECK(wait(NULL) < 0 && errno == ECHILD);
    CHECK(open("/dev/null", O_RDONLY) == 3);
    struct stat tasks;
    CHECK(!stat("/proc/self/task", &tasks) && tasks.st_nlink == 3);
    dprintf(STDOUT_FILENO, "%d\n", unshare(CLONE_NEWUSER));
    pid_t child = fork();
    if (!child)
        exit(0);
    await_success(child);
    CHECK(wait(NULL) < 0 && errno == ECHILD);
    after(5);
}

CASE(as_subreaper) {
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    unsetenv("MTRACE_FAMILY");
    execl(arguments[-2], "reaper", "notices_nothing", (char *)NULL);
}

static void *outlive_main(void *main_thread) {
    pthread_join((pthread_t)main_thread, NULL);
    await_test();
    after(5);
    return NULL;
}

CASE(main_thread_exits) {
    start_thread(outlive_main, (void *)pthread_self());
    pthread_exit(NULL);
}

CASE(locks_memory) {
    CHECK(!mlockall(MCL_CURRENT | MCL_FUTURE) || errno == ENOMEM || errno == EPERM);
    pid_t child = fork();
    if (!child)
        _exit(0);
    await_success(child);
    after(5);
    await_test();
}
