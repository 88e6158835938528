/* stable_array.h: an array that only grows and never moves its items, so that another thread may
 * read those it has been told of. Empty when zeroed. */
#pragma once
#include "base/alloc.h"

enum { STABLE_FIRST_BITS = 8 };

struct stable_array {
    char *rows[33 - STABLE_FIRST_BITS]; /* each twice as long as the one before */
    uint32_t count;
};

static inline void *stable_array_at(const struct stable_array *array, uint32_t id, size_t size) {
    uint64_t place = (uint64_t)id + (1U << STABLE_FIRST_BITS);
    int top = 63 - __builtin_clzll(place);
    return array->rows[top - STABLE_FIRST_BITS] + (place - (1ULL << top)) * size;
}

/* The new item is zeroed, and its id is the count before the call. */
static inline void *stable_array_add(struct stable_array *array, size_t size) {
    uint64_t place = (uint64_t)array->count + (1U << STABLE_FIRST_BITS);
    if (!(place & (place - 1)))
        array->rows[__builtin_ctzll(place) - STABLE_FIRST_BITS] = must_calloc(place, size);
    return stable_array_at(array, array->count++, size);
}

static inline void stable_array_release(struct stable_array *array) {
    for (size_t row = 0; row < COUNT_OF(array->rows); row++)
        free(array->rows[row]);
    *array = (struct stable_array){0};
}
