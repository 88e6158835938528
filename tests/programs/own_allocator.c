/* An allocator linked into the executable. */
#include <stdlib.h>
#include <string.h>

static _Alignas(16) char pool[1 << 20];
static size_t used;

void *malloc(size_t size) {
    size = (size + 15) & ~(size_t)15;
    return pool + (used += size) - size;
}

void *calloc(size_t count, size_t size) {
    return malloc(count * size + 1);
}

void *realloc(void *old, size_t size) {
    return old ? memmove(malloc(size), old, size) : malloc(size);
}

void free(void *block) {
    (void)block;
}

int main(void) {
    char *block = reallocarray(malloc(10), 10, 10);
    return block < pool || block >= pool + sizeof pool;
}
