/* A library whose malloc has jemalloc's messages, but tables of no known version. */
#include <stddef.h>
#include <string.h>
#include <sys/mman.h>

const char message[] = "<jemalloc>: ";
static char *next;

void *malloc(size_t size) {
    if (!next)
        next = mmap(NULL, 1 << 28, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *block = next;
    next += (size + 16) & ~(size_t)15;
    return block;
}

void *calloc(size_t count, size_t size) {
    return malloc(count * size); /* NOLINT(clang-analyzer-optin.portability.UnixAPI) */
}

void *realloc(void *block, size_t size) {
    void *moved = malloc(size);
    return block ? memmove(moved, block, size) : moved;
}

void free(void *block) {
    (void)block;
}
