/* verdict.h: what a series of sizes is doing. It cannot tell a leak from a cache that is filling.
 */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* In the order that reports show them. */
enum verdict {
    VERDICT_GROWING,
    VERDICT_LEVELLED,
    VERDICT_FLUCTUATING,
    VERDICT_STEADY,
    VERDICT_SHRINKING,
    VERDICT_COUNT
};
extern const char *const verdict_names[VERDICT_COUNT];

/* Single pages come and go, so a series of resident bytes has this much noise. */
enum { PAGE_NOISE_BYTES = 64 << 10 };

/* Changes within `noise` count as none. */
enum verdict verdict_of(const int64_t *series, size_t count, double noise);

/* The first moment of those over which a series' present rate is taken: about its last third. */
static inline size_t verdict_rate_start(size_t count) {
    enum { FEWEST_STEPS = 2 };
    size_t steps = count / 3;
    if (steps < FEWEST_STEPS)
        steps = FEWEST_STEPS;
    if (count <= steps)
        return 0;
    return count - 1 - steps;
}

/* A snapshot on the heels of another, as a leak scan often is, would pass for a plateau. This
 * marks the earlier of each such pair, given their times, and verdict_without skips those. Without
 * a clock all the times are 0. */
void verdict_mark_hasty(const double *times_ms, size_t count, bool *is_hasty);
enum verdict verdict_without(const bool *is_hasty, const double *times_ms, const int64_t *series,
                             size_t count, double noise);
