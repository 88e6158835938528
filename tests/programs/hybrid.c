/* A shared allocator with a pool for small blocks. It first looks for libc's when one is large. */
#include <dlfcn.h>
#include <stddef.h>
#include <string.h>

enum { HEADER = 16, LARGE = 4096 };

static _Alignas(HEADER) char pool[1 << 20];
static size_t used;

void *malloc(size_t size) {
    size_t *header = (size_t *)(pool + used);
    if (size < LARGE)
        used += (size + 2 * HEADER - 1) & -HEADER;
    else
        header = ((void *(*)(size_t))dlsym(RTLD_NEXT, "malloc"))(size + HEADER);
    *header = size;
    return (char *)header + HEADER;
}

void free(void *block) {
    if (block && *(size_t *)((char *)block - HEADER) >= LARGE)
        ((void (*)(void *))dlsym(RTLD_NEXT, "free"))((char *)block - HEADER);
}

void *calloc(size_t count, size_t size) {
    return memset(malloc(count * size), 0, count * size);
}
