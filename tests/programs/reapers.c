/* Pid 1 and subreapers, to which every orphan comes. */
#include "cases.h"

#include <fcntl.h>
#include <sched.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

/* Its helpers' collectors are orphans, and so come to it. */
CASE(reaps_helpers) {
    if (getpid() != 1)
        prctl(PR_SET_CHILD_SUBREAPER, 1);
    for (int i = 0; i < 20; i++) {
        pid_t child = fork();
        if (!child)
            execl("/bin/false", "false", (char *)NULL);
        int status = 0;
        siginfo_t info;
        if (i % 4 == 3)
            CHECK(!waitid(P_ALL, 0, &info, WEXITED) && info.si_pid == child && info.si_status == 1);
        else
            CHECK((i % 4 == 2 ? wait3(&status, 0, NULL)
                   : i % 4    ? waitpid(-1, &status, 0)
                              : wait(&status)) == child &&
                  WEXITSTATUS(status) == 1);
    }
    CHECK(wait(NULL) < 0 && errno == ECHILD);
    siginfo_t none = {.si_code = 1, .si_status = 1};
    CHECK(waitid(P_ALL, 0, &none, WEXITED | WNOHANG) < 0 && !none.si_code && !none.si_status);
    CHECK(waitpid(-1, NULL, __WALL) < 0 && errno == ECHILD);
    after(5);
}

/* The kernel reaps its children, so the wait ends when the last of them has. */
CASE(ignores_its_childrens_ends) {
    signal(SIGCHLD, SIG_IGN);
    if (!fork())
        _exit(usleep(200000));
    CHECK(waitpid(-1, NULL, __WALL) < 0 && errno == ECHILD);

    int gate[2];
    CHECK(!pipe(gate));
    if (!fork())
        _exit(close(gate[1]) || read(gate[0], gate, 1));
    pid_t quiet = (pid_t)syscall(SYS_clone, 0, 0, 0, 0, 0); /* only __WALL finds it */
    if (!quiet)
        syscall(SYS_exit, usleep(200000));
    CHECK(waitpid(-1, NULL, __WALL) == quiet);
}

static void do_nothing(int signal) {
    (void)signal;
}

/* The exec makes an ordinary child of it, which the kernel then reaps. */
CASE(waits_for_a_clone_child_that_executes) {
    signal(SIGCHLD, SIG_IGN);
    int gate[2];
    CHECK(!pipe(gate));
    if (!syscall(SYS_clone, 0, 0, 0, 0, 0)) {
        CHECK(!close(gate[1]) && !read(gate[0], gate, 1) && !usleep(200000));
        execl("/bin/true", "true", (char *)NULL);
    }
    struct sigaction action = {.sa_handler = do_nothing};
    CHECK(!sigaction(SIGALRM, &action, NULL) && !ualarm(30000, 30000));
    CHECK(waitpid(-1, NULL, __WALL) < 0 && errno == EINTR);
    action.sa_flags = SA_RESTART;
    CHECK(!sigaction(SIGALRM, &action, NULL) && !close(gate[1]));
    CHECK(waitpid(-1, NULL, __WALL) < 0 && errno == ECHILD);
}

/* Some die while their collector is being started. */
CASE(kills_helpers_as_they_start) {
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    for (unsigned i = 0; i < 150; i++) {
        pid_t child;
        CHECK(!posix_spawn(&child, "/bin/sleep", NULL, NULL, (char *[]){"sleep", "9", NULL},
                           environ));
        usleep(i % 30 * 100);
        CHECK(!kill(child, SIGKILL) && wait(NULL) == child);
    }
}

CASE(becomes_one_by_a_raw_call) {
    CHECK(!syscall(SYS_prctl, PR_SET_CHILD_SUBREAPER, 1));
    pid_t child = fork();
    if (!child)
        execl("/bin/true", "true", (char *)NULL);
    await_success(child);
    await_test();
}

CASE(drops_rights_and_executes) {
    if (!arguments[0] && !fork())
        pause();
    await_test();
    if (!arguments[0] && !setuid(65534))
        execl(arguments[-2], arguments[-2], arguments[-1], "again", (char *)NULL);
    CHECK(arguments[0]);
}

static void reap_one(int signal) {
    (void)signal;
    wait(NULL);
}

/* A helper's collector raises a SIGCHLD of its own, while the worker lives on. */
CASE(waits_once_for_each_signal) {
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    signal(SIGCHLD, reap_one);
    int gate[2];
    CHECK(!pipe(gate));
    if (!fork())
        _exit(close(gate[1]) || read(gate[0], gate, 1));
    if (!fork())
        execl("/bin/true", "true", (char *)NULL);
    for (int i = 0; i < 50; i++)
        usleep(10000);
    await_test();
}

/* The next process to be made, the child's late collector, is given the dead child's number. */
CASE(frees_a_childs_pid) {
    before(10); /* names our code to the collector while it still runs */
    await_test();
    pid_t child = fork();
    if (!child)
        _exit(!during(20));
    await_success(child);
    int last_pid = open("/proc/sys/kernel/ns_last_pid", O_WRONLY);
    say(dprintf(last_pid, "%d", child - 1) > 0 ? "freed\n" : "not allowed\n");
    await_test();
}

/* Its children's numbers mean other processes in the /proc that it has. */
CASE(reaps_under_a_foreign_proc) {
    CHECK(!unshare(CLONE_NEWPID));
    pid_t init = fork();
    for (int i = 0; !init && i < 20; i++) {
        pid_t child = fork();
        if (!child)
            _exit(0);
        CHECK(wait(NULL) == child);
    }
    if (init)
        await_success(init);
}
