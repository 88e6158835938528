/* ages.h: the live blocks of one site, in bins by time of birth. */
#pragma once
#include "base/alloc.h"

/* The model's time, in milliseconds since tracing began. Zeroed at the start. */
struct age_clock {
    int64_t now_ms;
    int64_t bin_start_ms; /* a block that is born now cannot join a bin from before this */
    /* The times of the kept snapshots, in order. A block born at such a time is before it. */
    VEC(int64_t) boundaries;
};

/* The clock never goes back: an earlier time is ignored. */
void age_clock_set(struct age_clock *clock, int64_t now_ms);
/* After a snapshot: moves on, so that every later block is born after it. */
void age_clock_pass_snapshot(struct age_clock *clock, bool is_kept);
/* The snapshot of that time is no longer kept. */
void age_clock_forget_snapshot(struct age_clock *clock, int64_t time_ms);

struct bin {
    int64_t first_ms, last_ms, bytes, blocks;
};

/* Empty when zeroed. */
struct ages {
    struct bin newest;
    struct bin *older; /* oldest first */
    uint32_t older_count, older_capacity;
};

#define NO_BOUNDARY (-1)

/* Puts the newest bin with the older ones, and opens one at the present. `own_boundary_ms` is one
 * more time that no bin may span, or NO_BOUNDARY. */
void ages_open_bin(struct ages *ages, const struct age_clock *clock, int64_t own_boundary_ms);
struct bin *ages_find_older(struct ages *ages, int64_t birth_ms);
bool ages_are_empty(const struct ages *ages);
void ages_release(struct ages *ages);
/* For tests: checks the invariants at the top of ages.c. */
bool ages_are_valid(const struct ages *ages, const struct age_clock *clock);

/* The bin of a live block. */
static inline struct bin *ages_find(struct ages *ages, int64_t birth_ms) {
    return birth_ms >= ages->newest.first_ms ? &ages->newest : ages_find_older(ages, birth_ms);
}

/* Oldest first, for `index` up to and including `older_count`. */
static inline const struct bin *ages_bin(const struct ages *ages, uint32_t index) {
    return index < ages->older_count ? &ages->older[index] : &ages->newest;
}
