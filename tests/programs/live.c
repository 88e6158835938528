/* Programs to pause, to attach to, and to control from within. */
#include "cases.h"

#include <dlfcn.h>
#include <mtrace.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <time.h>

CASE(steps) {
    void *first = before(100);
    await_test();
    free(first);
    void *second = during(20);
    await_test();
    free(second);
    after(3);
    await_test();
}

OWN_FRAME static void from_pool(const char *heap, uintptr_t address, size_t size) {
    mtrace_heap_alloc(heap, (void *)address, size);
}

CASE(api) {
    before(100);
    long first = mtrace_snapshot("first"), bytes = mtrace_live_bytes();
    mtrace_pause();
    during(20);
    mtrace_resume();
    void *block = after(3);
    from_pool("gpu", 0, 5000);
    from_pool("gpu", (uintptr_t)block, 600);
    from_pool("pool", (uintptr_t)block, 70);
    from_pool("gpu", 8193, 1 << 20);
    mtrace_heap_free("gpu", (void *)8193);
    long second = mtrace_snapshot(NULL);
    dprintf(STDOUT_FILENO, "%d %ld %ld %ld\n", mtrace_is_active(), first, second, bytes);
}

OWN_FRAME static void *through_libc(void) {
    return keep(strdup("1234567"));
}

/* Each line makes it allocate by every route. The library is found through RUNPATH. */
CASE(routes) {
    void *early = before(1000);
    for (;;) {
        await_test();
        free(early);
        early = NULL;
        during(100);
        through_libc();
        void *library = dlopen("liblate.so", RTLD_LAZY);
        CHECK(library);
        ((void (*)(void))dlsym(library, "late_call"))();
        CHECK(!dlclose(library));
    }
}

static double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* The test talks to the child. */
CASE(in_a_child) {
    pid_t child = fork();
    if (child) {
        await_success(child);
        return;
    }
    before(100);
    await_test();
    during(200);
    await_test();
    await_test();
}

CASE(waits) {
    say("ready\n");
    double start = seconds_now();
    CHECK(!nanosleep(&(struct timespec){.tv_sec = 2}, NULL) && seconds_now() - start >= 2);
    say("ready\n");
    int poller = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN};
    CHECK(!epoll_ctl(poller, EPOLL_CTL_ADD, STDIN_FILENO, &event));
    errno = EDOM;
    CHECK(epoll_wait(poller, &event, 1, -1) == 1 && errno == EDOM);
}

static atomic_bool must_stop;

/* It keeps sums in vector registers, which an attach must leave as they were. */
static void *toil(void *seed_value) {
    uint64_t seed = (uintptr_t)seed_value;
    void *slots[64] = {0};
    while (!must_stop) {
        double sum = 0;
        uint32_t count = 2000 + next_random(&seed) % 2;
        for (uint32_t i = 0; i < count; i++)
            sum += i;
        CHECK(sum == (double)count * (count - 1) / 2);
        for (int i = 0; i < 50; i++) {
            void **slot = &slots[next_random(&seed) % 64];
            *slot = keep(realloc(*slot, 1 + next_random(&seed) % 3000));
            free(during(next_random(&seed) % 500));
        }
        void *library = dlopen(seed_value ? "liblate.so" : "libm.so.6", RTLD_LAZY);
        CHECK(library && !dlclose(library));
        if (seed_value)
            usleep(1000); /* or they would starve every other test */
    }
    return NULL;
}

static void stop(int signal) {
    must_stop = signal;
}

CASE(busy) {
    pthread_t threads[8];
    signal(SIGTERM, stop);
    for (uintptr_t i = 1; i < 8; i++)
        threads[i] = start_thread(toil, (void *)i);
    say("ready\n");
    toil(NULL); /* so that the first thread to be tried is never idle */
    for (int i = 1; i < 8; i++)
        pthread_join(threads[i], NULL);
}
