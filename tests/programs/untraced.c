/* Heaps whose contents are known, for `inspect`. It also builds against glibc 2.17. */
#include "cases.h"

#include <fcntl.h>

struct item {
    struct item *next;
    char text[32];
};

struct item *items, *of_threads[4];
void *large[3], *aligned, *filler[100000];
static pthread_barrier_t barrier;

static void add_items(struct item **list, int count) {
    while (count--) {
        struct item *item = calloc(1, sizeof *item);
        item->next = *list;
        *list = item;
    }
}

/* These stay in the thread's cache, in the fast bins and in the other bins. */
OWN_FRAME static void leave_freed_chunks(void) {
    void *volatile blocks[300];
    for (int i = 0; i < 300; i++)
        blocks[i] = malloc(i % 3 ? 88 : 600);
    for (int i = 0; i < 300; i++) {
        free(blocks[i]);
        blocks[i] = NULL;
    }
}

OWN_FRAME static void lose_blocks(void) {
    for (int i = 0; i < 50; i++)
        memset(keep(malloc(200)), 0, 200);
}

OWN_FRAME static void wipe_stack(void) {
    char room[1 << 16];
    memset(keep(room), 0, sizeof room);
}

static void *fill_arena(void *list) {
    add_items(list, 1000);
    for (int i = 0; list == of_threads && i < 100000; i++) /* more than one heap holds */
        filler[i] = malloc(1000);
    leave_freed_chunks();
    pthread_barrier_wait(&barrier);
    for (;;)
        pause();
    return NULL;
}

CASE(known) {
    pthread_barrier_init(&barrier, NULL, 5);
    for (int i = 0; i < 4; i++)
        start_thread(fill_arena, &of_threads[i]);
    pthread_barrier_wait(&barrier);
    lose_blocks();
    add_items(&items, 5000);
    for (int i = 0; i < 3; i++)
        large[i] = malloc(1000000);
    CHECK(!posix_memalign(&aligned, 1 << 16, 3000000));
    leave_freed_chunks();
    for (int round = 0; round < 3; round++) {
        wipe_stack();
        await_test();
        add_items(&items, 1000);
    }
}

static void *adjoin_heap(void *list) {
    enum { HEAP_BYTES = 64 << 20, BYTES = 1 << 16 };
    add_items(list, 1000);
    char *below = (char *)((uintptr_t)items & -(uintptr_t)HEAP_BYTES) - BYTES;
    CHECK(mmap(below, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE,
               -1, 0) == below);
    return NULL;
}

/* The kernel shows a thread's heap and the mapping below it as one. */
CASE(merged) {
    pthread_join(start_thread(adjoin_heap, &items), NULL);
    await_test();
}

static void *allocate_once(void *list) {
    add_items(list, 1);
    return NULL;
}

static void *grow_and_drop_table(void *unused) {
    for (size_t i = 0; i < 3; i++)
        large[i] = calloc(1, 100000);
    void *volatile *table = calloc(1010, sizeof *table);
    for (size_t i = 10; i < 1010; i++)
        table[i] = during(1000);
    free((void *)table);
    return unused;
}

/* The kernel shows an inherited heap and its growth as two mappings. */
CASE(grows_after_fork) {
    pthread_join(start_thread(allocate_once, &items), NULL);
    pid_t child = fork();
    if (child) {
        await_success(child);
        return;
    }
    pthread_join(start_thread(grow_and_drop_table, NULL), NULL);
    await_test();
}

static void *fill_cache(void *unused) {
    leave_freed_chunks();
    pthread_barrier_wait(&barrier);
    pause();
    return unused;
}

/* The child has the thread's cache, but not the thread. */
CASE(forks_beside_a_cache) {
    pthread_barrier_init(&barrier, NULL, 2);
    add_items(&items, 1);
    start_thread(fill_cache, NULL);
    pthread_barrier_wait(&barrier);
    pid_t child = fork();
    if (child)
        await_success(child);
    else
        await_test();
}

CASE(overflows) {
    add_items(&items, 10000);
    struct item *middle = items;
    for (int i = 0; i < 5000; i++)
        middle = middle->next;
    memset((char *)keep(middle) + sizeof *middle, 'A', 8);
    await_test();
}

/* Takes their size. */
CASE(guarded) {
    for (int i = 0; i < 50; i++) {
        CHECK(!posix_memalign(&filler[i], 4096, (size_t)atoi(arguments[0])));
        memset(filler[i], 1, (size_t)atoi(arguments[0]));
        CHECK(!mprotect(filler[i], 4096, PROT_NONE));
    }
    await_test();
}

CASE(undumped) {
    char *block = large[0] = memset(malloc(1000000), 1, 1000000);
    add_items(&items, 1);
    CHECK(!madvise(block - 16, 1000016, MADV_DONTDUMP));
    await_test();
}

static void *outlive_main(void *main_thread) {
    pthread_join(*(pthread_t *)main_thread, NULL);
    await_test();
    return NULL;
}

CASE(held_by_a_file) {
    FILE *file = fopen("table", "w+");
    CHECK(file && !ftruncate(fileno(file), 4096));
    void **table = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, fileno(file), 0);
    for (int i = 0; i < 100; i++)
        table[i] = during(1000);
    await_test();
}

CASE(main_ends) {
    static pthread_t self;
    self = pthread_self();
    add_items(&items, 5000);
    start_thread(outlive_main, &self);
    pthread_exit(NULL);
}

static void *trade_blocks(void *number) {
    void *slots[64] = {0};
    for (uint64_t seed = (uintptr_t)number;;) {
        uint32_t at = next_random(&seed) % 64;
        free(slots[at]);
        slots[at] = keep(malloc(next_random(&seed) % 5000));
    }
    return NULL;
}

CASE(busy) {
    add_items(&items, 5000);
    for (long i = 0; i < 3; i++)
        start_thread(trade_blocks, (void *)i);
    await_test();
}

static int is_pinning;
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;

static void *leave_slack(void *unused) {
    static void *chunks[10000];
    pthread_mutex_lock(&turn);
    for (int i = 0; i < 10000; i++) {
        chunks[i] = memset(malloc(1000), 1, 1000);
        add_items(&items, i == 9999 || (is_pinning && i % 6 == 0));
    }
    for (int i = 0; i < 10000; i++)
        free(chunks[i]);
    pthread_mutex_unlock(&turn);
    pthread_barrier_wait(&barrier);
    return unused;
}

/* Takes "trim" or "pin", and the number of threads. */
CASE(fragments) {
    int threads = atoi(arguments[1]);
    is_pinning = !strcmp(arguments[0], "pin");
    pthread_barrier_init(&barrier, NULL, (unsigned)threads);
    add_items(&items, 1);
    await_test();
    for (int i = 1; i < threads; i++)
        start_thread(leave_slack, NULL);
    leave_slack(NULL);
    await_test();
    malloc_trim(0);
    await_test();
}

static void *volatile guards[2];
static size_t hole_bytes;

/* The next thread takes over this one's arena, and cuts its cache out of the hole. */
static void *leave_a_hole(void *unused) {
    void *volatile beside = malloc(2000); /* it merges with this thread's own cache at its end */
    guards[0] = malloc(24);
    void *volatile hole = malloc(hole_bytes);
    guards[1] = malloc(24);
    free(hole);
    free(beside);
    return unused;
}

static void *fill_the_cache(void *unused) {
    for (size_t size = 24; size <= 1032; size += 16) {
        void *volatile blocks[7];
        for (int i = 0; i < 7; i++)
            blocks[i] = malloc(size);
        for (int i = 0; i < 7; i++) {
            free(blocks[i]);
            blocks[i] = NULL;
        }
    }
    if (arguments[1]) { /* as if another glibc had a larger cache: it takes in the next chunk */
        size_t **slot = (size_t **)pthread_self() - 1;
        while (!*slot || (uintptr_t)*slot >> 26 != (uintptr_t)guards[0] >> 26 ||
               (uintptr_t)*slot % (1 << 26) <= 64)
            slot--;
        size_t *size = *slot - 1;
        for (size_t wanted = *size + 0x200; *size < wanted;)
            *size += size[(*size & -8) / 8] & -8;
    }
    await_test();
    return unused;
}

CASE(cache_in_a_hole) {
    hole_bytes = strtoul(arguments[0], NULL, 10);
    free(before(1));
    pthread_join(start_thread(leave_a_hole, NULL), NULL);
    pthread_join(start_thread(fill_the_cache, NULL), NULL);
}

CASE(remaps) {
    large[0] = malloc(1 << 20);
    large[1] = malloc(1 << 20);
    for (size_t megabytes = 2; megabytes < 9; megabytes++)
        large[0] = realloc(large[0], megabytes << 20);
    await_test();
}

CASE(reserves_gigabytes) {
    aligned = during(1000);
    char *reserve = mmap(NULL, 2UL << 30, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    *reserve = 1;
    await_test();
}

/* Together their names are longer than the kernel puts in a core. */
CASE(maps_many_files) {
    char name[200] = {0};
    memset(name, 'n', sizeof name - 1);
    int fd = open(name, O_RDWR | O_CREAT, 0600);
    for (int i = 0; i < 24000; i++)
        CHECK(mmap(NULL, 4096, PROT_READ, MAP_PRIVATE, fd, 0) != MAP_FAILED);
    aligned = during(1000);
    await_test();
}
