/* soak PLUGIN: threads come and go and trade blocks, while the process forks and loads a plugin,
 * until a line arrives. Prints what `counted_block` has live, and how often it was called. */
#include "timing.h"

#include <dlfcn.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SLOTS = 20000, THREADS = 4, TRADES = 2000 };
static _Atomic(size_t *) slots[SLOTS];
static _Atomic long calls;

__attribute__((noinline)) static size_t *counted_block(size_t *old, size_t size) {
    size_t *block = realloc(old, size);
    *block = size;
    calls++;
    return block;
}

static void *trade(void *argument) {
    uint64_t seed = (uintptr_t)argument;
    for (int i = 0; i < TRADES; i++) {
        seed = seed * 6364136223846793005ULL + 1442695040888963407ULL;
        size_t *block = counted_block(atomic_exchange(&slots[(seed >> 40) % SLOTS], NULL),
                                      8 + (seed >> 20) % 300);
        free(atomic_exchange(&slots[(seed >> 10) % SLOTS], block));
    }
    return NULL;
}

static void use_plugin(const char *path) {
    void *plugin = dlopen(path, RTLD_NOW);
    ((void (*)(void))dlsym(plugin, "plugin_entry"))();
    free(*(void **)dlsym(plugin, "plugin_block"));
    dlclose(plugin);
}

int main(int argc, char **argv) {
    dprintf(STDOUT_FILENO, "ready\n");
    for (uintptr_t seed = 0; argc == 2 && poll(&(struct pollfd){.events = POLLIN}, 1, 100) <= 0;) {
        pthread_t threads[THREADS];
        for (int i = 0; i < THREADS; i++)
            pthread_create(&threads[i], NULL, trade, (void *)seed++);
        use_plugin(argv[1]);
        pid_t child = fork();
        if (!child)
            _exit(trade(NULL) != NULL);
        waitpid(child, NULL, 0);
        for (int i = 0; i < THREADS; i++)
            pthread_join(threads[i], NULL);
    }
    size_t bytes = 0, blocks = 0;
    for (int i = 0; i < SLOTS; i++) {
        bytes += slots[i] ? *slots[i] : 0;
        blocks += slots[i] != NULL;
    }
    dprintf(STDOUT_FILENO, "%zu %zu %ld\n", bytes, blocks, calls);
    return 0;
}
