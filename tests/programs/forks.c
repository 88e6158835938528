/* Forks with other people's code running in the middle of them. Built with -DLIBRARY, it is a
 * library whose fork handlers are registered before the shim's. */
#include <semaphore.h>

#ifdef LIBRARY
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>

void *volatile library_block;
static sem_t empty;

__attribute__((noinline)) static void in_child_handler(void) {
    free(library_block);
    library_block = malloc(777);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

static void leave_eagain(void) {
    sem_trywait(&empty);
}

__attribute__((constructor)) static void start(void) {
    sem_init(&empty, 0, 0);
    library_block = malloc(555);
    pthread_atfork(NULL, leave_eagain, in_child_handler);
}
#else
#include "cases.h"

#include <stdatomic.h>
#include <sys/syscall.h>

CASE(among_handlers) {
    before(10);
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGTERM);
    sigprocmask(SIG_BLOCK, &set, NULL);
    for (int i = 0; i < 10; i++) {
        pid_t child = fork();
        if (!child) {
            CHECK(!sigprocmask(SIG_BLOCK, NULL, &set) && !sigismember(&set, SIGTERM));
            during(20);
            exit(0);
        }
        await_success(child);
    }
}

static sem_t stopped;
static _Atomic int epoch, forks;

static void stand_still(int signal) {
    (void)signal;
    int saved = errno, seen = epoch;
    sem_post(&stopped);
    while (epoch == seen)
        usleep(50);
    errno = saved;
}

static void *hold_arena_locks(void *unused) {
    for (;;)
        free(during(5000));
    return unused;
}

static void *keep_forking(void *unused) {
    for (;; forks++) {
        pid_t child = fork();
        if (!child)
            _exit(0);
        await_success(child);
    }
    return unused;
}

/* As Boehm's garbage collector does. */
CASE(while_the_world_stops) {
    signal(SIGPWR, stand_still);
    sem_init(&stopped, 0, 0);
    pthread_t threads[] = {start_thread(hold_arena_locks, NULL), start_thread(keep_forking, NULL),
                           start_thread(keep_forking, NULL)};
    for (; forks < 200; epoch++, usleep(300)) {
        for (int i = 0; i < 3; i++)
            pthread_kill(threads[i], SIGPWR);
        for (int i = 0; i < 3; i++)
            sem_wait(&stopped);
    }
    _exit(0);
}

CASE(without_pause) {
    before(10);
    for (int i = 0; i < 4; i++)
        start_thread(keep_forking, NULL);
    for (;;) {
        await_test();
        dprintf(STDOUT_FILENO, "%d\n", forks);
    }
}

static void fork_and_reap(int signal) {
    (void)signal;
    int saved = errno;
    pid_t child = _Fork();
    if (!child)
        _exit(0);
    await_success(child);
    errno = saved;
}

static void raise_alarm(void) {
    raise(SIGALRM);
}

/* Registered before any constructor, so it runs between the shim's handlers. */
static void register_early(int argc, char **argv) {
    if (argc > 1 && !strcmp(argv[1], "inside_a_fork"))
        pthread_atfork(raise_alarm, raise_alarm, raise_alarm);
}
__attribute__((section(".preinit_array"),
               used)) static void (*const early)(int, char **) = register_early;

CASE(inside_a_fork) {
    signal(SIGALRM, fork_and_reap);
    before(10);
    pid_t child = fork();
    during(child ? 30 : 20);
    if (child)
        await_success(child);
}

static pthread_barrier_t turn;

static void *wait_or_clone(void *clones) {
    before(5);
    pthread_barrier_wait(&turn);
    if (!clones)
        pause();
    pthread_barrier_wait(&turn);
    for (int i = 0; i < 8; i++) {
        pid_t child = (pid_t)syscall(SYS_fork);
        if (!child)
            _exit(!during(9));
        await_success(child);
    }
    return NULL;
}

CASE(raw_clone_from_a_thread) {
    pthread_barrier_init(&turn, NULL, 2);
    pthread_t threads[3];
    for (int i = 0; i < 3; i++) {
        threads[i] = start_thread(wait_or_clone, i == 1 ? threads : NULL);
        pthread_barrier_wait(&turn);
    }
    pthread_barrier_wait(&turn);
    pthread_join(threads[1], NULL);
}

static void *allocate_without_a_ring(void *unused) {
    pthread_barrier_wait(&turn);
    keep(malloc(50));
    return unused;
}

CASE(after_lost_events) {
    pthread_barrier_init(&turn, NULL, 2);
    pthread_t thread = start_thread(allocate_without_a_ring, NULL);
    struct rlimit limit;
    getrlimit(RLIMIT_AS, &limit);
    setrlimit(RLIMIT_AS, &(struct rlimit){0, limit.rlim_max});
    pthread_barrier_wait(&turn);
    pthread_join(thread, NULL);
    setrlimit(RLIMIT_AS, &limit);
    pid_t child = fork();
    if (child)
        await_success(child);
}
#endif
