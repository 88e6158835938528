/* thinning.h: keeps a bounded number of items of a growing series, spread over all of it. */
#pragma once
#include <stddef.h>
#include <stdint.h>

/* The item to drop: the one that leaves the smallest gap. Never the first or the last, unless there
 * are only two; then it is the first. `position_of` must rise with the index. */
static inline size_t thinning_choose(const void *items, size_t count,
                                     int64_t (*position_of)(const void *items, size_t index)) {
    size_t chosen = 0;
    int64_t smallest = INT64_MAX;
    for (size_t i = 1; i + 1 < count; i++) {
        int64_t gap = position_of(items, i + 1) - position_of(items, i - 1);
        if (gap < smallest) {
            smallest = gap;
            chosen = i;
        }
    }
    return chosen;
}
