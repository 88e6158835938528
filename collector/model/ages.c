/* A snapshot must say how old a stack's live blocks are, without going through the blocks. So each
 * site keeps running sums, in bins by time of birth; a free finds its bin by the block's birth.
 *
 * A new bin opens every 100 ms. Old neighbours merge once they span little of their age, so the
 * number of bins grows only with the logarithm of the run's length:
 *
 *     [0 s ... 40 s] [41 ... 60] | [61 ... 70] [71 ... 72] [72.1] [72.2]      | a kept snapshot
 *
 * Invariants: the bins are in order and do not overlap, and none spans a kept snapshot. The second
 * makes "born since that snapshot", which `diff --new` asks for, exact. */
#include "collector/model/ages.h"
#include "protocol/compiler.h"

enum {
    BIN_MS = 100,
    AGE_RESOLUTION = 16,         /* a bin may span this fraction of its age */
    SHORT_THREAD_RESOLUTION = 4, /* replaces it in the sites that threads hand on, which are many */
};

void age_clock_set(struct age_clock *clock, int64_t now_ms) {
    if (now_ms > clock->now_ms)
        clock->now_ms = now_ms;
    if (clock->now_ms - clock->bin_start_ms >= BIN_MS)
        clock->bin_start_ms = clock->now_ms;
}

void age_clock_pass_snapshot(struct age_clock *clock, bool is_kept) {
    if (is_kept)
        VEC_PUSH(clock->boundaries, clock->now_ms);
    clock->bin_start_ms = ++clock->now_ms;
}

void age_clock_forget_snapshot(struct age_clock *clock, int64_t time_ms) {
    for (size_t i = clock->boundaries.count; i--;)
        if (clock->boundaries.items[i] == time_ms)
            VEC_REMOVE(clock->boundaries, i);
}

static bool spans_boundary(const struct age_clock *clock, int64_t own_boundary_ms, int64_t from_ms,
                           int64_t to_ms) {
    if (from_ms <= own_boundary_ms && own_boundary_ms < to_ms)
        return true;
    size_t low = 0, high = clock->boundaries.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (clock->boundaries.items[middle] < from_ms)
            low = middle + 1;
        else
            high = middle;
    }
    return low < clock->boundaries.count && clock->boundaries.items[low] < to_ms;
}

static void compact(struct ages *ages, const struct age_clock *clock, int64_t own_boundary_ms) {
    uint32_t kept = 0;
    int64_t resolution = own_boundary_ms == NO_BOUNDARY ? AGE_RESOLUTION : SHORT_THREAD_RESOLUTION;
    for (uint32_t i = 0; i < ages->older_count; i++) {
        struct bin bin = ages->older[i];
        struct bin *last = kept ? &ages->older[kept - 1] : NULL;
        if (!bin.blocks)
            continue;
        if (last && (bin.last_ms - last->first_ms) * resolution <= clock->now_ms - bin.last_ms &&
            !spans_boundary(clock, own_boundary_ms, last->first_ms, bin.last_ms))
            *last = (struct bin){.first_ms = last->first_ms,
                                 .last_ms = bin.last_ms,
                                 .bytes = last->bytes + bin.bytes,
                                 .blocks = last->blocks + bin.blocks};
        else
            ages->older[kept++] = bin;
    }
    ages->older_count = kept;
}

NOINLINE void ages_open_bin(struct ages *ages, const struct age_clock *clock,
                            int64_t own_boundary_ms) {
    if (ages->newest.blocks) {
        if (ages->older_count == ages->older_capacity) {
            compact(ages, clock, own_boundary_ms);
            ages->older_capacity = ages->older_count + ages->older_count / 2 + 1;
            ages->older = must_realloc(ages->older, ages->older_capacity, sizeof *ages->older);
        }
        ages->older[ages->older_count++] = ages->newest;
    }
    ages->newest = (struct bin){.first_ms = clock->now_ms};
}

struct bin *ages_find_older(struct ages *ages, int64_t birth_ms) {
    struct bin *bin = ages->older;
    for (uint32_t left = ages->older_count; left > 1; left -= left / 2)
        bin += bin[left / 2].first_ms <= birth_ms ? left / 2 : 0;
    return bin;
}

bool ages_are_empty(const struct ages *ages) {
    for (uint32_t i = ages->older_count; i--;)
        if (ages->older[i].blocks)
            return false;
    return !ages->newest.blocks;
}

bool ages_are_valid(const struct ages *ages, const struct age_clock *clock) {
    int64_t latest_ms = -1;
    for (uint32_t i = 0; i <= ages->older_count; i++) {
        const struct bin *bin = ages_bin(ages, i);
        if (!bin->blocks && !bin->bytes)
            continue;
        if (bin->blocks <= 0 || bin->bytes < 0 || bin->first_ms <= latest_ms ||
            bin->last_ms < bin->first_ms ||
            spans_boundary(clock, NO_BOUNDARY, bin->first_ms, bin->last_ms))
            return false;
        latest_ms = bin->last_ms;
    }
    return true;
}

void ages_release(struct ages *ages) {
    free(ages->older);
    *ages = (struct ages){0};
}
