/* Keeps blocks of known sizes under each kind of root, and then waits for a line. */
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

struct entry {
    struct entry *left, *right;
    char *text;
};

struct link {
    struct link *next;
    long number[3];
};

struct store {
    long version;
    struct entry *tree;
    struct link *list;
} store;

struct hook {
    struct hook *next, *previous;
};

struct timer {
    long due[4];
    struct hook hook;
};

struct {
    long count;
    struct hook timers;
} wheel = {0, {&wheel.timers, &wheel.timers}};

__attribute__((noinline)) static void add_timer(void) {
    struct timer *timer = calloc(1, sizeof *timer);
    timer->hook = (struct hook){wheel.timers.next, &wheel.timers};
    wheel.timers.next = timer->hook.next->previous = &timer->hook;
}

__thread char *scratch;
static sem_t is_started;

__attribute__((noinline)) static struct entry *make_tree(int depth) {
    if (!depth)
        return NULL;
    struct entry *entry = malloc(sizeof *entry);
    entry->left = make_tree(depth - 1);
    entry->right = make_tree(depth - 1);
    entry->text = calloc(1, 100);
    return entry;
}

__attribute__((noinline)) static struct link *make_list(int count, struct link *rest) {
    for (; count; count--) {
        struct link *link = calloc(1, sizeof *link);
        link->next = rest;
        rest = link;
    }
    return rest;
}

__attribute__((noinline)) static void lose_ring(void) {
    struct link *last = make_list(1, NULL);
    last->next = make_list(6, last);
}

__attribute__((noinline)) static void fill_mapping(void) {
    void **table = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    table[7] = calloc(1, 7000);
}

__attribute__((noinline)) static void wipe_stack(void) {
    volatile char bytes[16384];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = 0;
}

__attribute__((noinline)) static void wait_with_request(void) {
    char *volatile request = calloc(1, 6000);
    sem_post(&is_started);
    pause();
    free(request);
}

static void *work(void *unused) {
    pthread_setname_np(pthread_self(), "worker");
    scratch = calloc(1, 5000);
    wait_with_request();
    return unused;
}

int main(int argc, char **argv) {
    store.tree = make_tree(10);
    store.list = make_list(argc > 1 ? atoi(argv[1]) : 100000, NULL);
    for (int i = 0; i < 50; i++)
        add_timer();
    fill_mapping();
    lose_ring();
    wipe_stack();
    sem_init(&is_started, 0, 0);
    pthread_t thread;
    pthread_create(&thread, NULL, work, NULL);
    sem_wait(&is_started);
    do
        dprintf(STDOUT_FILENO, "ready\n");
    while (read(STDIN_FILENO, &(char){0}, 1) > 0);
    return 0;
}
