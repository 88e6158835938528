/* Situations in which a tracer could stall or crash the program. */
#include "cases.h"

#include <link.h>
#include <time.h>

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* Says how many of its children had to wait for a collector. */
CASE(forks_one_by_one) {
    int stalled = 0;
    await_test();
    for (int i = 0; i < 12; i++) {
        double start = seconds();
        pid_t child = fork();
        if (!child)
            exit(!during(9));
        await_success(child);
        stalled += seconds() - start > 2.5;
    }
    printf("%d\n", stalled);
}

static void *call_system(void *unused) {
    CHECK(!system("exec sleep 100"));
    return unused;
}

CASE(ignores_the_signal_in_system) {
    signal(SIGUSR1, SIG_IGN);
    signal(SIGINT, SIG_DFL); /* a shell's background jobs ignore it */
    before(10);
    int status = system("echo ready; read line; kill -USR1 $$; kill -INT $PPID; exit 7");
    CHECK(WIFEXITED(status) && WEXITSTATUS(status) == 7);
    CHECK(WTERMSIG(system("kill -INT $$")) == SIGINT && system(NULL));
    pthread_t thread = start_thread(call_system, NULL);
    void *result;
    CHECK(!usleep(100000) && !pthread_cancel(thread) && !pthread_join(thread, &result));
    CHECK(result == PTHREAD_CANCELED && signal(SIGINT, SIG_DFL) == SIG_DFL && wait(NULL) < 0);
}

static void do_nothing(int signal) {
    (void)signal;
}

CASE(handles_the_signal) {
    signal(SIGUSR1, do_nothing);
    await_test();
}

static volatile sig_atomic_t is_stopping;

static void stop(int signal) {
    is_stopping = signal;
}

static void *allocate_and_fork(void *forks) {
    for (uint64_t seed = 1; !is_stopping;) {
        free(branch(next_random(&seed) % 12, next_random(&seed), during, 24));
        if (forks && !(next_random(&seed) % 20000)) {
            pid_t child = fork();
            if (!child)
                _exit(!after(1));
            await_success(child);
        }
    }
    return NULL;
}

static volatile sig_atomic_t has_loaders_lock;

static int wait_in_loader(struct dl_phdr_info *module, size_t size, void *unused) {
    (void)module, (void)size, (void)unused;
    for (has_loaders_lock = 1; !is_stopping;)
        usleep(1000);
    return 1;
}

static void *hold_loaders_lock(void *unused) {
    if (!strcmp(arguments[0], "allocates"))
        free(before(1));
    dl_iterate_phdr(wait_in_loader, NULL);
    return unused;
}

CASE(fork_under_loaders_lock) {
    pthread_t thread = start_thread(hold_loaders_lock, NULL);
    while (!has_loaders_lock)
        usleep(1000);
    pid_t child = fork();
    if (!child)
        _exit(!after(1));
    is_stopping = 1;
    await_success(child);
    pthread_join(thread, NULL);
}

CASE(five_threads) {
    pthread_t threads[5];
    signal(SIGTERM, stop);
    for (uintptr_t i = 0; i < 5; i++)
        threads[i] = start_thread(allocate_and_fork, (void *)(uintptr_t)!i);
    say("ready\n");
    while (!is_stopping)
        usleep(1000);
    for (int i = 0; i < 5; i++)
        pthread_join(threads[i], NULL);
}

static pthread_barrier_t may_exit;

static void *crash_soon(void *null) {
    free(during(1));
    await_test();
    pthread_barrier_wait(&may_exit);
    usleep(200000);
    say("ready\n");
    if (!strcmp(arguments[0], "abort"))
        abort();
    return *(void *volatile *)null;
}

/* Untraced, it has ended long before its thread can crash. */
CASE(late_crash) {
    pthread_barrier_init(&may_exit, NULL, 2);
    start_thread(crash_soon, NULL);
    pthread_barrier_wait(&may_exit);
}
