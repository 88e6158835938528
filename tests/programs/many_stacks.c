/* Programs with more stacks than a small MTRACE_MEMORY holds. */
#include "cases.h"
#include "mtrace.h"

enum { DEPTH = 18, ROUND = 60000 };

static void come_and_go(unsigned first) {
    for (unsigned bits = first; bits < first + ROUND; bits++)
        free(branch(DEPTH, bits, during, 24));
}

/* Its lasting blocks have stacks as deep as the passing ones. */
CASE(passing) {
    free(branch(DEPTH, 1, before, 1 << 20));
    branch(DEPTH, 2, before, 100);
    come_and_go(0);
    mtrace_snapshot("first");
    branch(DEPTH, 3, after, 7);
    come_and_go(ROUND);
    mtrace_snapshot("second");
}

/* Every block is replaced by one from the same stack, which may have been folded meanwhile. */
CASE(lasting) {
    static void *blocks[ROUND];
    for (int round = 0; round < 2; round++) {
        for (unsigned bits = 0; bits < ROUND; bits++)
            free(blocks[bits]);
        for (unsigned bits = 0; bits < ROUND; bits++)
            blocks[bits] = branch(DEPTH, round ? ROUND - 1 - bits : bits, during, 24);
        mtrace_snapshot(NULL);
    }
}

CASE(some_thousands) {
    for (unsigned bits = 0; bits < 3000; bits++)
        branch(DEPTH, bits, during, 24);
}

CASE(forking) {
    come_and_go(0);
    pid_t child = fork();
    come_and_go(ROUND);
    branch(DEPTH, 3, after, child ? 5 : 7);
    if (child)
        await_success(child);
}

static pthread_barrier_t all_are_done;

static void *visit_every_stack(void *count) {
    for (unsigned bits = 0; bits < (uintptr_t)count; bits++)
        free(branch(12, bits, during, 24));
    after(1);
    pthread_barrier_wait(&all_are_done);
    return NULL;
}

/* More threads than there are large rings. */
CASE(crowd) {
    enum { THREADS = 100 };
    pthread_t threads[THREADS];
    pthread_barrier_init(&all_are_done, NULL, THREADS);
    for (int i = 0; i < THREADS; i++)
        threads[i] = start_thread(visit_every_stack, (void *)4096);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}
