/* Forks with other people's code running in the middle of them. Built with -DLIBRARY, it is a
 * library whose fork handlers are registered before the shim's. */
#include <semaphore.h>

#ifdef LIBRARY
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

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

static void raise_alarm(void) {
    raise(SIGALRM);
}

static void die(void) {
    raise(SIGKILL);
}

static pthread_mutex_t library_lock = PTHREAD_MUTEX_INITIALIZER;

void lock_library(void) {
    pthread_mutex_lock(&library_lock);
}

void unlock_library(void) {
    pthread_mutex_unlock(&library_lock);
}

__attribute__((constructor)) static void start(void) {
    /* Past the shim's hook, so that these run between its handlers, as they do after an attach. */
    int (*register_first)(void (*)(void), void (*)(void), void (*)(void), void *) =
        dlsym(RTLD_NEXT, "__register_atfork");
    if (!register_first) /* musl */
        register_first = dlsym(RTLD_NEXT, "pthread_atfork");
    const char *chosen = strchr(program_invocation_name, 0) + 1; /* the first argument */
    sem_init(&empty, 0, 0);
    library_block = malloc(555);
    if (!strcmp(chosen, "inside_a_fork"))
        register_first(raise_alarm, raise_alarm, raise_alarm, NULL);
    else if (!strcmp(chosen, "behind_a_librarys_lock"))
        pthread_atfork(lock_library, unlock_library, unlock_library);
    else if (!strcmp(chosen, "killed_in_the_middle"))
        register_first(die, NULL, NULL, NULL);
    else
        register_first(NULL, leave_eagain, in_child_handler, NULL);
}
#else
#include "cases.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/syscall.h>

void lock_library(void) __attribute__((weak));
void unlock_library(void) __attribute__((weak));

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
static _Atomic int epoch, forks, reaped;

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

CASE(killed_in_the_middle) {
    await_test();
    fork();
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
    reaped++;
    errno = saved;
}

static void *allocate_behind_lock(void *barrier) {
    lock_library();
    pthread_barrier_wait(barrier);
    churn(500000); /* many ringfuls */
    before(10);
    unlock_library();
    return NULL;
}

CASE(behind_a_librarys_lock) {
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, 2);
    pthread_t thread = start_thread(allocate_behind_lock, &barrier);
    pthread_barrier_wait(&barrier);
    pid_t child = fork();
    if (!child)
        exit(0);
    await_success(child);
    pthread_join(thread, NULL);
}

CASE(in_a_handler_against_another_fork) {
    signal(SIGALRM, fork_and_reap);
    pthread_t allocator = start_thread(hold_arena_locks, NULL);
    start_thread(keep_forking, NULL);
    while (forks < 10)
        usleep(1000);
    for (int i = 0; i < 300; i++) {
        pthread_kill(allocator, SIGALRM);
        while (reaped == i)
            usleep(200);
    }
    _exit(0);
}

/* It cannot be joined in a child of musl 1.2.3. */
static void *outlive_first_thread(void *unused) {
    for (char status[256] = ""; !strstr(status, ") Z "); usleep(1000)) {
        int fd = open("/proc/self/stat", O_RDONLY);
        CHECK(read(fd, status, sizeof status - 1) > 0 && !close(fd));
    }
    exit(0);
    return unused;
}

/* If another thread is left, libc goes through the mutexes that this one holds. */
CASE(child_ends_its_thread) {
    before(10);
    pid_t child = fork();
    if (!child) {
        during(20);
        start_thread(outlive_first_thread, NULL);
        pthread_exit(NULL);
    }
    await_success(child);
}

CASE(and_signal_at_once) {
    for (int i = 0; i < 30; i++) {
        int gate[2];
        CHECK(!pipe(gate));
        pid_t child = fork();
        char byte;
        if (!child)
            exit(read(gate[0], &byte, 1) != 1);
        CHECK(!kill(child, SIGUSR1) && write(gate[1], "", 1) == 1);
        await_success(child);
    }
}

/* Each child execs a moment later than the last, and so at some point while it is being adopted. */
CASE(and_exec_untraced) {
    for (long i = 0; i < 300; i++) {
        if (!fork()) {
            usleep((useconds_t)(i % 60 * 25));
            execle("/bin/sleep", "sleep", "1.5", (char *)NULL, (char *[]){NULL});
        }
        usleep(3000);
    }
    while (wait(NULL) > 0)
        continue;
}

CASE(inside_a_fork) {
    signal(SIGALRM, fork_and_reap);
    before(10);
    pid_t child = fork();
    during(child ? 30 : 20);
    if (child)
        await_success(child);
}

static pthread_barrier_t turn, all_started;

static void *wait_or_clone(void *clones) {
    before(5);
    pthread_barrier_wait(&turn);
    if (!clones)
        pause();
    pthread_barrier_wait(&all_started);
    for (int i = 0; i < 8; i++) {
        pid_t child = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
        if (!child)
            _exit(!during(9));
        await_success(child);
    }
    return NULL;
}

CASE(raw_clone_from_a_thread) {
    pthread_barrier_init(&turn, NULL, 2);
    pthread_barrier_init(&all_started, NULL, 2);
    pthread_t threads[3];
    for (int i = 0; i < 3; i++) {
        threads[i] = start_thread(wait_or_clone, i == 1 ? threads : NULL);
        pthread_barrier_wait(&turn);
    }
    pthread_barrier_wait(&all_started);
    pthread_join(threads[1], NULL);
}

static void *allocate_without_a_ring(void *unused) {
    pthread_barrier_wait(&turn);
    keep(malloc(50));
    return unused;
}

static void lose_events(void) {
    pthread_barrier_init(&turn, NULL, 2);
    pthread_t thread = start_thread(allocate_without_a_ring, NULL);
    struct rlimit limit;
    getrlimit(RLIMIT_AS, &limit);
    setrlimit(RLIMIT_AS, &(struct rlimit){0, limit.rlim_max});
    pthread_barrier_wait(&turn);
    pthread_join(thread, NULL);
    setrlimit(RLIMIT_AS, &limit);
}

CASE(after_lost_events) {
    lose_events();
    pid_t child = fork();
    if (child)
        await_success(child);
}

CASE(and_leave_at_once) {
    lose_events();
    for (int i = 0; i < 1000; i++)
        if (fork())
            _exit(0);
    raise(SIGUSR1);
}
#endif
