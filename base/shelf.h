/* shelf.h: an array that only grows and never moves its items, so that another thread may read
 * those it has been told of. Empty when zeroed. */
#pragma once
#include "base/alloc.h"

enum { SHELF_FIRST_BITS = 8 };

struct shelf {
    char *rows[33 - SHELF_FIRST_BITS]; /* each twice as long as the one before */
    uint32_t count;
};

static inline void *shelf_at(const struct shelf *shelf, uint32_t id, size_t size) {
    uint64_t place = (uint64_t)id + (1U << SHELF_FIRST_BITS);
    int top = 63 - __builtin_clzll(place);
    return shelf->rows[top - SHELF_FIRST_BITS] + (place - (1ULL << top)) * size;
}

/* The new item is zeroed, and its id is the count before the call. */
static inline void *shelf_add(struct shelf *shelf, size_t size) {
    uint64_t place = (uint64_t)shelf->count + (1U << SHELF_FIRST_BITS);
    if (!(place & (place - 1)))
        shelf->rows[__builtin_ctzll(place) - SHELF_FIRST_BITS] = must_calloc(place, size);
    return shelf_at(shelf, shelf->count++, size);
}
