/* Known contents under another allocator, with free blocks on every kind of list. With
 * -DMALLOC=… and -DFREE=… it takes its blocks from an allocator that is not its malloc. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef MALLOC
void *MALLOC(size_t size);
void FREE(void *block);
#else
#define MALLOC malloc
#define FREE free
#endif

#ifndef BEFORE_IDLE
#define BEFORE_IDLE
#endif

enum { THREADS = 4, ITEMS = 5000, LOST = 50, SPIKE = 400000, CACHERS = 64 };

void *items[ITEMS], *of_threads[THREADS * 1000], *large[3], *mixed[600], *from_malloc[100];
void *survivors[SPIKE / 16];
static void *passed[THREADS][3000], *spike[SPIKE];
static pthread_barrier_t barrier;

static void *filled(size_t size) {
    return memset(MALLOC(size), 0, size);
}

static void free_all(void **blocks, size_t count) {
    for (size_t i = 0; i < count; i++) {
        FREE(blocks[i]);
        blocks[i] = NULL;
    }
}

__attribute__((noinline)) static void wipe_stack(void) {
    char bytes[20000];
    explicit_bzero(bytes, sizeof bytes);
}

static void *work(void *argument) {
    size_t number = (size_t)argument;
    for (size_t i = 0; i < 3000; i++) {
        if (i < 1000)
            of_threads[number * 1000 + i] = filled(64);
        passed[number][i] = filled(i % 3 ? 64 : 16 + i * 7);
    }
    pthread_barrier_wait(&barrier);
    free_all(passed[(number + 1) % THREADS], 3000);
    wipe_stack();
    pthread_barrier_wait(&barrier);
    if (number) /* the first ends, and leaves its slabs behind */
        pause();
    return NULL;
}

__attribute__((noinline)) static void make_known_contents(void) {
    pthread_t threads[THREADS];
    pthread_barrier_init(&barrier, NULL, THREADS + 1);
    for (size_t i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, work, (void *)i);
    for (size_t i = 0; i < ITEMS; i++) {
        items[i] = filled(32);
        spike[i] = filled(32);
    }
    for (size_t i = 0; i < 600; i++)
        mixed[i] = filled(8 + i * i / 4);
    for (size_t i = 0; i < 3; i++)
        large[i] = filled(i ? 1 << 20 : 40 << 20);
    for (size_t i = 0; i < 100; i++)
        from_malloc[i] = calloc(1, 500);
    for (size_t i = 0; i < LOST; i++)
        *(volatile char *)filled(192) = 1;
    free_all(spike, ITEMS);
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    pthread_join(threads[0], NULL);
}

static void make_spike(int has_survivors) {
    for (size_t i = 0; i < SPIKE; i++)
        spike[i] = filled(128);
    for (size_t i = 0; has_survivors && i < SPIKE; i += 16) {
        survivors[i / 16] = spike[i];
        spike[i] = NULL;
    }
    large[0] = filled(1000); /* it keeps the top of the heap */
    free_all(spike, SPIKE);
    BEFORE_IDLE;
}

static void *fill_cache(void *unused) {
    void *blocks[20];
    for (size_t size = 4096; size <= 14336; size += 2048) {
        for (size_t i = 0; i < 20; i++)
            blocks[i] = filled(size);
        free_all(blocks, 20);
    }
    BEFORE_IDLE;
    pthread_barrier_wait(&barrier);
    pause();
    return unused;
}

static void *make_for_main(void *unused) {
    for (size_t i = 0; i < ITEMS; i++)
        items[i] = filled(128);
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    BEFORE_IDLE;
    pthread_barrier_wait(&barrier);
    pause();
    return unused;
}

static void free_for_threads(void) {
    pthread_barrier_init(&barrier, NULL, 2);
    for (size_t i = 0; i < CACHERS; i++) {
        pthread_create(&(pthread_t){0}, NULL, make_for_main, NULL);
        pthread_barrier_wait(&barrier);
        free_all(items, ITEMS);
        pthread_barrier_wait(&barrier);
        pthread_barrier_wait(&barrier);
    }
}

static void fill_caches(void) {
    pthread_barrier_init(&barrier, NULL, 2);
    for (size_t i = 0; i < CACHERS; i++) {
        pthread_create(&(pthread_t){0}, NULL, fill_cache, NULL);
        pthread_barrier_wait(&barrier);
    }
}

static void write_after_free(void) {
    for (size_t i = 0; i < 100; i++)
        FREE(items[i]);
    memset(items[50], 'x', 8);
}

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "";
    const size_t leaf_bytes = (size_t)2 << 30; /* that one leaf of tcmalloc's page map covers */
    if (!strcmp(mode, "across_leaves") &&
        brk((void *)((((size_t)sbrk(0) + (4 << 20)) | (leaf_bytes - 1)) + 1 - (4 << 20))))
        return 1;
    if (!strcmp(mode, "spike") || !strcmp(mode, "pinned"))
        make_spike(*mode == 'p');
    else if (!strcmp(mode, "cached"))
        fill_caches();
    else if (!strcmp(mode, "passed"))
        free_for_threads();
    else
        make_known_contents();
    wipe_stack();
    for (char byte; write(1, "ready\n", 6) > 0 && read(0, &byte, 1) > 0;)
        write_after_free();
}
