/* histogram.h: a stack's allocations by size, and its frees by lifetime, in one sparse list. */
#pragma once
#include "base/arena.h"

#include <stdint.h>

/* Size class N holds sizes up to 8 << N. The lifetime classes follow: under 10 ms, under 100 ms,
 * and so on; the last has no bound. */
enum {
    SIZE_CLASSES = 40,
    LIFETIME_CLASSES = 8,
    HISTOGRAM_CLASSES = SIZE_CLASSES + LIFETIME_CLASSES
};
enum { SHORTEST_LIFETIME_MS = 10 };

/* Empty when zeroed. */
struct histogram {
    uint64_t classes; /* a bit for each that has a count */
    int64_t *counts;  /* in order of class */
};

static inline unsigned histogram_size_class(uint64_t size) {
    unsigned class = 61U - (unsigned)__builtin_clzll((size - (size != 0)) | 7);
    return class < SIZE_CLASSES ? class : SIZE_CLASSES - 1;
}

unsigned histogram_lifetime_class(int64_t lifetime_ms);
/* The largest size of a class, or the milliseconds that it stays under; 0 if it has no bound. */
int64_t histogram_bound(unsigned class);

int64_t histogram_count(const struct histogram *histogram, unsigned class);
struct histogram histogram_of(struct arena *home, const int64_t counts[HISTOGRAM_CLASSES]);
/* Adds `more`, times `factor`. The counts of `sum` must be its own. */
void histogram_add(struct arena *home, struct histogram *sum, const struct histogram *more,
                   int factor);
