#include "base/alloc.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

enum { PAGE_BYTES = 4096, HUGE_PAGE_BYTES = 2 << 20 };

void out_of_memory(void) {
    fputs("mtrace: out of memory\n", stderr);
    _exit(2);
}

/* Page faults are much of the cost of filling a large table. */
static void *checked(void *block, size_t bytes) {
    if (!block)
        out_of_memory();
    size_t into_page = (uintptr_t)block % PAGE_BYTES;
    /* The advice covers all its pages, or realloc could not move the mapping whole. */
    if (bytes >= 2 * HUGE_PAGE_BYTES)
        madvise((char *)block - into_page, bytes + into_page, MADV_HUGEPAGE);
    return block;
}

void *must_calloc(size_t count, size_t size) {
    return checked(calloc(MAX(count, 1), size), count * size);
}

void *must_realloc(void *block, size_t count, size_t size) {
    return checked(reallocarray(block, MAX(count, 1), size), count * size);
}

char *must_strdup(const char *text) {
    return checked(strdup(text), 0);
}

void sort(void *items, size_t count, size_t size, int (*compare)(const void *, const void *)) {
    if (count > 1)
        qsort(items, count, size, compare);
}

void *vec_grow(void *items, size_t *capacity, size_t wanted, size_t size) {
    *capacity = MAX(wanted, *capacity * 2);
    return must_realloc(items, *capacity, size);
}

void vec_remove(void *items, size_t *count, size_t at, size_t size) {
    char *item = (char *)items + at * size;
    memmove(item, item + size, (--*count - at) * size);
}
