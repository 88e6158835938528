/* A shared allocator that wraps libc's, and builds calloc and realloc on the public malloc. It
 * looks libc's functions up anew for each call. */
#include <dlfcn.h>
#include <malloc.h>
#include <signal.h>
#include <string.h>

enum { RAISING_SIZE = 4321 };

#ifndef ONLY_CALLOC
void *malloc(size_t size) {
    void *(*next)(size_t) = dlsym(RTLD_NEXT, "malloc");
    return next(size);
}

void free(void *block) {
    void (*next)(void *) = dlsym(RTLD_NEXT, "free");
    next(block);
}
#endif

void *calloc(size_t count, size_t size) {
    if (size == RAISING_SIZE)
        raise(SIGALRM);
    void *block = malloc(count * size);
    return block ? memset(block, 0, count * size) : NULL;
}

void *realloc(void *old, size_t size) {
    void *block = calloc(1, size);
    if (block && old) {
        size_t old_size = malloc_usable_size(old);
        memcpy(block, old, old_size < size ? old_size : size);
        free(old);
    }
    return block;
}
