/* The allocation calls themselves. */
#include "cases.h"
#include "mtrace.h"

#include <dlfcn.h>
#include <stdatomic.h>

CASE(known_sizes) {
    void *early[10];
    for (int i = 0; i < 10; i++)
        early[i] = before(100);
    raise(SIGUSR1);
    for (int i = 0; i < 7; i++)
        after(1001);
    churn(5);
    for (int i = 0; i < 3; i++)
        free(early[i]);
    raise(SIGUSR1);
    free(during(1000000));
    after(1);
}

#ifndef __GLIBC__
#define pvalloc valloc
#endif

CASE(whole_family) {
    volatile size_t huge = SIZE_MAX / 2;
    void *aligned;
    errno = EDOM;
    keep(malloc(1));
    keep(calloc(2, 5));
    keep(realloc(keep(malloc(7)), 100));
    keep(reallocarray(NULL, 10, 100));
    CHECK(!posix_memalign(&aligned, 64, 10000) && (uintptr_t)aligned % 64 == 0);
    keep(aligned_alloc(32, 100000));
    keep(memalign(128, 1000000));
    keep(valloc(10000000));
    keep(malloc(0)); /* NOLINT(clang-analyzer-optin.portability.UnixAPI) */
    free(keep(NULL));
    CHECK(errno == EDOM);
    if (!arguments[0]) /* jemalloc has none */
        free(keep(pvalloc(3)));
    free(realloc(keep(malloc(5)), 0)); /* NOLINT(clang-analyzer-optin.portability.UnixAPI) */
    void *survivor = keep(malloc(20));
    CHECK(!realloc(survivor, huge) && (errno == ENOMEM || arguments[0]));
    CHECK(!malloc(huge) && !calloc(huge, 4) && !reallocarray(keep(survivor), huge, 4));
    CHECK(posix_memalign(&aligned, 3, 8) == EINVAL);
}

CASE(five_gibibytes) {
    CHECK(during(5ULL << 30));
}

void *mallocx(size_t size, int flags) __attribute__((weak));
void *rallocx(void *block, size_t size, int flags) __attribute__((weak));
size_t xallocx(void *block, size_t size, size_t extra, int flags) __attribute__((weak));
void dallocx(void *block, int flags) __attribute__((weak));
void sdallocx(void *block, size_t size, int flags) __attribute__((weak));

CASE(extended_calls) {
    char *zeroed = mallocx(100, 0x40 | 8);
    CHECK((uintptr_t)zeroed % 256 == 0 && !zeroed[99]);
    keep(rallocx(mallocx(10, 0), 5000, 0));
    dallocx(mallocx(77, 0), 0);
    sdallocx(mallocx(88, 0), 88, 0);
    CHECK(xallocx(mallocx(16, 0), 1 << 20, 0, 0) < 1 << 20);
}

#ifdef __GLIBC__
void *__libc_malloc(size_t size); /* NOLINT(bugprone-reserved-identifier) */

CASE(unknown_free) {
    free(keep(__libc_malloc(500)));
    keep(realloc(keep(__libc_malloc(500)), 30));
}
#endif

enum { SLOTS = 64, TRADERS = 8, TRADES = 3000 };
static _Atomic(void *) slots[SLOTS];
static _Atomic long allocated_bytes, allocated_blocks;

/* A block's first word is its size. */
static void *trader(void *number) {
    uint64_t seed = (uintptr_t)number + (uint64_t)atol(arguments[0]) * TRADERS;
    for (int i = 0; i < TRADES; i++) {
        size_t size = 8 + next_random(&seed) % 200;
        size_t *block = atomic_exchange(&slots[next_random(&seed) % SLOTS], NULL);
        if (next_random(&seed) % 2) {
            block = realloc(block, size);
        } else {
            free(block);
            block = malloc(size);
        }
        *block = size;
        allocated_bytes += (long)size;
        allocated_blocks++;
        free(atomic_exchange(&slots[next_random(&seed) % SLOTS], block));
    }
    return NULL;
}

CASE(trading_threads) {
    pthread_t threads[TRADERS];
    for (uintptr_t i = 0; i < TRADERS; i++)
        threads[i] = start_thread(trader, (void *)i);
    for (int i = 0; i < TRADERS; i++)
        pthread_join(threads[i], NULL);
    size_t bytes = 0, blocks = 0;
    for (int i = 0; i < SLOTS; i++) {
        bytes += slots[i] ? *(size_t *)slots[i] : 0;
        blocks += slots[i] != NULL;
    }
    dprintf(STDOUT_FILENO, "%zu %zu %ld %ld\n", bytes, blocks, allocated_bytes, allocated_blocks);
}

static pthread_mutex_t baton = PTHREAD_MUTEX_INITIALIZER;

static void *hold_one_at_a_time(void *unused) {
    for (int i = 0; i < 50000; i++) {
        pthread_mutex_lock(&baton);
        free(during(30000));
        pthread_mutex_unlock(&baton);
    }
    return unused;
}

CASE(never_two_at_once) {
    pthread_t other = start_thread(hold_one_at_a_time, NULL);
    hold_one_at_a_time(NULL);
    pthread_join(other, NULL);
}

#ifndef __GLIBC__ /* musl has one namespace, and one way to bind */
#define dlmopen(namespace, path, flags) NULL
#define RTLD_DEEPBIND 0
#endif

CASE(call_plugins) {
    for (char **path = arguments; *path; path++) {
        void *plugin = getenv("OWN_NAMESPACE")
                           ? dlmopen(LM_ID_NEWLM, *path, RTLD_NOW)
                           : dlopen(*path, RTLD_NOW | (getenv("DEEP_BIND") ? RTLD_DEEPBIND : 0));
        CHECK(plugin);
        void (*entry)(void) = dlsym(plugin, "plugin_entry");
        dprintf(STDOUT_FILENO, "%p\n", entry);
        entry();
        if (!getenv("KEEP_PLUGINS"))
            dlclose(plugin);
    }
}

CASE(reload_plugin) {
    for (int i = 0; i < 2; i++) {
        call_plugins();
        await_test();
    }
}

CASE(no_dlerror_is_left_over) {
    CHECK(!dlerror());
    during(1);
}

CASE(wait_then_allocate) {
    await_test();
    during(4242);
}

CASE(trades_a_block_for_an_equal_one) {
    void *first = before(1000);
    await_test();
    free(first);
    during(1000);
    await_test();
}

OWN_FRAME static void *parse(size_t size) {
    return keep(branch(7, 0, during, size));
}

OWN_FRAME static void resize_queue(int wanted) {
    static void *queue[3000];
    static int count;
    while (count < wanted)
        queue[count++] = parse(1000);
    while (count > wanted)
        free(queue[--count]);
}

OWN_FRAME static void leaky_login(void) {
    for (int i = 0; i < 50; i++)
        parse(1000);
}

/* The two have their ten innermost frames in common. */
CASE(leak_beside_a_queue) {
    static const int lengths[] = {3000, 500, 2500, 200, 2800, 900, 2000, 100};
    for (size_t i = 0; i < sizeof lengths / sizeof *lengths; i++) {
        resize_queue(lengths[i]);
        leaky_login();
        mtrace_snapshot(NULL);
    }
}
