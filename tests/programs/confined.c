/* Programs under a seccomp filter or out of address space. */
#include "cases.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#define ALLOW(name)                                                                                \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##name, 0, 1),                                         \
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

static void use_many_stacks(void) {
    for (unsigned i = 0; i < 200000; i++)
        free(branch(14, i, during, 24));
    after(5);
}

CASE(sandboxed) {
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        ALLOW(brk),
        ALLOW(mmap),
        ALLOW(munmap),
        ALLOW(futex),
        ALLOW(write),
        ALLOW(exit_group),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)};
    free(before(1)); /* glibc's first malloc asks for random bytes */
    CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    CHECK(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
                 &(struct sock_fprog){sizeof filter / sizeof *filter, filter}));
    use_many_stacks();
}

static void answer_with(unsigned call, unsigned action) {
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1), BPF_STMT(BPF_RET | BPF_K, action),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    CHECK(!syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0,
                   &(struct sock_fprog){sizeof filter / sizeof *filter, filter}));
}

static void forbid(unsigned call) {
    answer_with(call, SECCOMP_RET_KILL_PROCESS);
}

/* Executes its other arguments under a filter. The first names what that does. */
CASE(filtered) {
    static const struct {
        const char *name;
        unsigned call, action;
    } filters[] = {{"old_kernel", SYS_pidfd_open, SECCOMP_RET_ERRNO | ENOSYS},
                   {"no_sockets", SYS_socket, SECCOMP_RET_ERRNO | EAFNOSUPPORT},
                   {"no_ptrace", SYS_ptrace, SECCOMP_RET_KILL_PROCESS},
                   {"no_affinity", SYS_sched_setaffinity, SECCOMP_RET_KILL_PROCESS},
                   {"no_memfd", SYS_memfd_create, SECCOMP_RET_KILL_PROCESS}};
    for (size_t i = 0; i < sizeof filters / sizeof *filters; i++)
        if (strstr(arguments[0], filters[i].name))
            answer_with(filters[i].call, filters[i].action);
    CHECK(!execvp(arguments[1], arguments + 1));
}

/* libc makes this call in a child before any fork handler runs. */
CASE(children_die_at_birth) {
    CHECK(!setrlimit(RLIMIT_CORE, &(struct rlimit){0}));
    forbid(SYS_set_robust_list);
    for (int i = 0; i < 4; i++) {
        pid_t child = i % 2 ? fork() : _Fork();
        int status;
        CHECK(child > 0 && waitpid(child, &status, 0) == child && WTERMSIG(status) == SIGSYS);
    }
    after(5);
    await_test();
}

CASE(forks_without_stat) {
    forbid(SYS_newfstatat);
    pid_t child = fork();
    if (!child)
        exit(!during(30));
    await_success(child);
}

CASE(forbids_prctl) {
    CHECK(!prctl(PR_SET_CHILD_SUBREAPER, 1));
    forbid(SYS_prctl);
    pthread_join(start_thread(allocate_in_thread, NULL), NULL);
    pid_t child = fork();
    int status;
    CHECK(!child || (wait(&status) == child && !status));
}

static void *allocate_when_told(void *barrier) {
    pthread_barrier_wait(barrier);
    free(before(1));
    return NULL;
}

CASE(address_space_runs_out) {
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, 2);
#ifdef __GLIBC__
    mallopt(M_ARENA_MAX, 1);
#endif
    pthread_t thread = start_thread(allocate_when_told, &barrier);
    CHECK(!setrlimit(RLIMIT_AS, &(struct rlimit){0, 0}));
    use_many_stacks();
    if (arguments[0]) {
        pthread_barrier_wait(&barrier);
        pthread_join(thread, NULL);
    }
}
