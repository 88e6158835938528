/* Resident memory, direct mappings, ages and threads. */
#include "cases.h"

#include <sys/prctl.h>

enum { PAGE = 4096, MIB = 1 << 20 };

OWN_FRAME static char *map_directly(size_t bytes) {
    char *start =
        keep(mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    CHECK(start != MAP_FAILED);
    return start;
}

OWN_FRAME static void map_over(char *at, size_t bytes) {
    CHECK(mmap64(at, bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == at);
}

OWN_FRAME static void *remap(void *old, size_t old_bytes, size_t bytes, int flags) {
    return keep(mremap(old, old_bytes, bytes, flags));
}

OWN_FRAME static void move_break(intptr_t bytes) {
    CHECK(sbrk(bytes) != (void *)-1);
}

CASE(mappings) {
    free(before(10 * MIB)); /* the allocator's own mapping */
    char *kept = map_directly(100 * PAGE - 5), *moved = map_directly(10 * PAGE);
    CHECK(!munmap(kept + 10 * PAGE, 20 * PAGE - 1));
    CHECK(munmap(kept + 1, PAGE) && errno == EINVAL);
    map_over(kept + 25 * PAGE, 10 * PAGE);
    CHECK(remap(kept, 5 * PAGE, 8 * PAGE, 0) == MAP_FAILED);
    CHECK(remap(moved, 10 * PAGE, 500 * PAGE, MREMAP_MAYMOVE) != MAP_FAILED);
    move_break(5000);
    move_break(-1000);
    before(20 * MIB);
}

CASE(slack) {
    size_t size = (size_t)atol(arguments[0]), count = 100000000 / size;
    void **blocks = (void **)map_directly(count * sizeof *blocks);
    memset(blocks, 1, count * sizeof *blocks);
    await_test();
    for (size_t i = 0; i < count; i++)
        blocks[i] = memset(i % 64 == 63 ? after(size) : during(size), 1, size);
    for (size_t i = 0; i < count; i++)
        if (i % 64 != 63)
            free(blocks[i]);
    memset(map_directly(64 * MIB), 1, 64 * MIB);
    await_test();
}

CASE(ages) {
    void *replaced[10];
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < 10; i++) {
            if (round)
                free(replaced[i]);
            replaced[i] = during(100);
        }
        (round ? after : before)(7000);
        for (size_t size = 8; size <= 64; size++)
            free(branch(0, 0, malloc, size));
        await_test();
    }
}

static void *work(void *name) {
    if (name)
        CHECK(!prctl(PR_SET_NAME, name));
    return during(1000);
}

static pthread_barrier_t barrier;

static void *stay(void *unused) {
    during(500);
    pthread_barrier_wait(&barrier);
    pause();
    return unused;
}

static void *await_name(void *unused) {
    during(30);
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    return unused;
}

CASE(threads) {
    pthread_barrier_init(&barrier, NULL, 2);
    for (int i = 0; i < 6; i++)
        pthread_join(start_thread(work, i % 3 ? "reader" : "writer"), NULL);
    pthread_t late = start_thread(await_name, NULL);
    pthread_barrier_wait(&barrier);
    CHECK(!pthread_setname_np(late, "late"));
    pthread_barrier_wait(&barrier);
    pthread_join(late, NULL);
    for (int i = 0; i < 2; i++) {
        CHECK(!pthread_setname_np(start_thread(stay, NULL), "stays"));
        pthread_barrier_wait(&barrier);
        await_test();
    }
}
