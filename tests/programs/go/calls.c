#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>

void fromC(int number, int depth);
void *volatile last;

void *keep(int number) {
    return last = malloc((size_t)number);
}

/* It allocates after the callback, when the goroutine's stack has moved. */
void *call_back(int number, int depth) {
    fromC(number - 1, depth);
    return last = malloc((size_t)number);
}

static void *start(void *number) {
    fromC((int)(intptr_t)number, 3);
    return NULL;
}

void call_from_thread(int number) {
    pthread_t thread;
    pthread_create(&thread, NULL, start, (void *)(intptr_t)number);
    pthread_join(thread, NULL);
}
