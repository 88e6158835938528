/* Grows by one step for each line of input, in the way that its argument names. */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { ENTRIES = 100, STEP_BYTES = 4 << 20 };

struct entry {
    struct entry *next;
    char text[3992];
} * history, *cache, *jumped;
void *volatile sink;

static void push(struct entry **list, struct entry *entry) {
    memset(entry, 1, sizeof *entry);
    entry->next = *list;
    *list = entry;
}

__attribute__((noinline)) static void remember(void) {
    struct entry *entry = calloc(1, sizeof *entry);
    push(&history, entry);
}

__attribute__((noinline)) static void fill(struct entry **list, int count) {
    while (count--)
        push(list, malloc(sizeof **list));
}

__attribute__((noinline)) static void lose(void) {
    sink = memset(malloc(sizeof(struct entry)), 1, sizeof(struct entry));
    sink = NULL;
}

__attribute__((noinline)) static void map_more(void) {
    memset(mmap(NULL, STEP_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1,
           STEP_BYTES);
    sink = NULL;
}

static void *stay(void *started) {
    char deep[STEP_BYTES / 4];
    sink = memset(deep, 1, sizeof deep);
    pthread_barrier_wait(started);
    pause();
    sink = NULL;
    return NULL;
}

__attribute__((noinline)) static void start_more(void) {
    static pthread_barrier_t started;
    pthread_t thread;
    pthread_barrier_init(&started, NULL, 2);
    pthread_create(&thread, NULL, stay, &started);
    pthread_barrier_wait(&started);
}

/* Each step's blocks are too large for the holes of the earlier ones. */
static void leave_holes(int step) {
    static void *pins[16][ENTRIES];
    void *blocks[ENTRIES];
    size_t size = 40000 + 8000 * (size_t)step;
    for (int i = 0; i < ENTRIES; i++) {
        blocks[i] = memset(malloc(size), 1, size);
        sink = pins[step % 16][i] = malloc(size);
        sink = pins[step % 16][i] = realloc(pins[step % 16][i], 16);
        sink = blocks[i];
    }
    for (int i = 0; i < ENTRIES; i++)
        free(blocks[i]);
}

static void flush_and_refill(int step) {
    for (struct entry *next; step == 1 && cache; cache = next) {
        next = cache->next;
        free(cache);
    }
    fill(&cache, step ? ENTRIES : 50 * ENTRIES);
}

static void touch_shared_memory(size_t step) {
    enum { TOUCHED_BYTES = 64 << 10 };
    static char *pool;
    if (!pool)
        pool = mmap(NULL, STEP_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    memset(pool + step * TOUCHED_BYTES, 1, TOUCHED_BYTES);
}

static void take_step(const char *mode, int step) {
    for (int i = 0; i < ENTRIES; i++) {
        if (!strcmp(mode, "cache"))
            remember();
        else if (!strcmp(mode, "lost"))
            lose();
    }
    if (!strcmp(mode, "cache") && step < 3)
        fill(&cache, 10 * ENTRIES);
    else if (!strcmp(mode, "jump") && step == 5)
        fill(&jumped, 50 * ENTRIES);
    else if (!strcmp(mode, "flush"))
        flush_and_refill(step);
    else if (!strcmp(mode, "touch"))
        touch_shared_memory(step);
    else if (!strcmp(mode, "mapping"))
        map_more();
    else if (!strcmp(mode, "threads"))
        start_more();
    else if (!strcmp(mode, "memfd") && posix_fallocate(memfd_create("frame", 0), 0, STEP_BYTES))
        abort();
    else if (!strcmp(mode, "slack"))
        leave_holes(step);
}

int main(int argc, char **argv) {
    char byte;
    for (int step = 0;
         argc > 1 && dprintf(STDOUT_FILENO, "ready\n") && read(STDIN_FILENO, &byte, 1) > 0; step++)
        take_step(argv[1], step);
}
