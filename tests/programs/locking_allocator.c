/* An allocator in the executable that maps memory under its lock, as jemalloc does. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static _Atomic int is_locked;

void *malloc(size_t size) {
    if (is_locked++)
        _exit(9); /* a real one would deadlock */
    void *block =
        mmap(NULL, size + 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    is_locked--;
    return block;
}

void *calloc(size_t count, size_t size) {
    return malloc(count * size + 1);
}

void *realloc(void *old, size_t size) {
    return old ? memmove(malloc(size), old, size < 4096 ? size : 4096) : malloc(size);
}

void free(void *block) {
    (void)block;
}

int main(void) {
    static void *volatile block;
    block = malloc(1 << 20);
    return !block;
}
