/* Built several times, with different names, sizes and frames. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>

#ifndef NAME
#define NAME in_plugin
#endif
#ifndef SIZE
#define SIZE 100
#endif

void *volatile plugin_block;

__attribute__((noinline)) static void NAME(void) {
    volatile char frame[SIZE];
    frame[0] = 0;
    plugin_block = malloc(SIZE + frame[0]);
}

void plugin_entry(void) {
    NAME();
    __asm__ volatile("");
}

#ifdef EARLY
static void *early_thread(void *unused) {
    plugin_entry();
    return unused;
}

__attribute__((constructor)) static void early(void) {
    if (dlsym(RTLD_DEFAULT, "no_such_symbol") || !dlerror())
        abort();
    pthread_t thread;
    pthread_create(&thread, NULL, early_thread, NULL);
    pthread_join(thread, NULL);
    plugin_entry();
}

__attribute__((destructor)) static void late(void) {
    plugin_entry();
}
#endif
