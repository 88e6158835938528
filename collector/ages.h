/* ages.h: the live blocks of one site, in bins by time of birth. Old bins merge, so their number
 * grows only with the logarithm of the run's length, but never across a kept snapshot. */
#pragma once
#include "base/alloc.h"

struct bin {
    int64_t first_ms, last_ms, bytes, blocks;
};

/* Empty when zeroed. */
struct ages {
    struct bin newest;
    struct bin *older; /* oldest first */
    uint32_t older_count, older_capacity;
};

/* The times of the kept snapshots, in order. A block born at such a time is before it. */
struct cuts {
    int64_t *items;
    size_t count, capacity;
};

/* Puts the newest bin with the older ones, and opens one at `now_ms`. `own_cut_ms` is one more cut.
 */
void ages_roll(struct ages *ages, int64_t now_ms, const struct cuts *cuts, int64_t own_cut_ms);
struct bin *ages_find_older(struct ages *ages, int64_t birth_ms);
bool ages_are_empty(const struct ages *ages);
void ages_release(struct ages *ages);

static inline struct bin *ages_find(struct ages *ages, int64_t birth_ms) {
    return birth_ms >= ages->newest.first_ms ? &ages->newest : ages_find_older(ages, birth_ms);
}
