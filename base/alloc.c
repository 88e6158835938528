#include "base/alloc.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

void out_of_memory(void) {
    fputs("mtrace: out of memory\n", stderr);
    _exit(2);
}

static void *checked(void *block) {
    if (!block)
        out_of_memory();
    return block;
}

void *must_calloc(size_t count, size_t size) {
    return checked(calloc(count ? count : 1, size));
}

void *must_realloc(void *block, size_t count, size_t size) {
    return checked(reallocarray(block, count ? count : 1, size));
}

char *must_strdup(const char *text) {
    return checked(strdup(text));
}

void sort(void *items, size_t count, size_t size, int (*compare)(const void *, const void *)) {
    if (count > 1)
        qsort(items, count, size, compare);
}

void *vec_grow(void *items, size_t *capacity, size_t wanted, size_t size) {
    *capacity = wanted > *capacity * 2 ? wanted : *capacity * 2;
    return must_realloc(items, *capacity, size);
}
