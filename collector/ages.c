#include "collector/ages.h"
#include "protocol/compiler.h"

/* A bin may span this fraction of its age. */
enum { AGE_RESOLUTION = 16, SHORT_THREAD_RESOLUTION = 4 /* their sites are many */ };

static bool is_cut_between(const struct cuts *cuts, int64_t own_cut_ms, int64_t from_ms,
                           int64_t to_ms) {
    if (from_ms <= own_cut_ms && own_cut_ms < to_ms)
        return true;
    size_t low = 0, high = cuts->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (cuts->items[middle] < from_ms)
            low = middle + 1;
        else
            high = middle;
    }
    return low < cuts->count && cuts->items[low] < to_ms;
}

static void compact(struct ages *ages, int64_t now_ms, const struct cuts *cuts,
                    int64_t own_cut_ms) {
    uint32_t kept = 0;
    int64_t resolution = own_cut_ms < 0 ? AGE_RESOLUTION : SHORT_THREAD_RESOLUTION;
    for (uint32_t i = 0; i < ages->older_count; i++) {
        struct bin bin = ages->older[i], *last = kept ? &ages->older[kept - 1] : NULL;
        if (!bin.blocks)
            continue;
        if (last && (bin.last_ms - last->first_ms) * resolution <= now_ms - bin.last_ms &&
            !is_cut_between(cuts, own_cut_ms, last->first_ms, bin.last_ms))
            *last = (struct bin){last->first_ms, bin.last_ms, last->bytes + bin.bytes,
                                 last->blocks + bin.blocks};
        else
            ages->older[kept++] = bin;
    }
    ages->older_count = kept;
}

NOINLINE void ages_roll(struct ages *ages, int64_t now_ms, const struct cuts *cuts,
                        int64_t own_cut_ms) {
    if (ages->newest.blocks) {
        if (ages->older_count == ages->older_capacity) {
            compact(ages, now_ms, cuts, own_cut_ms);
            ages->older_capacity = ages->older_count + ages->older_count / 2 + 1;
            ages->older = must_realloc(ages->older, ages->older_capacity, sizeof *ages->older);
        }
        ages->older[ages->older_count++] = ages->newest;
    }
    ages->newest = (struct bin){.first_ms = now_ms};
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

void ages_release(struct ages *ages) {
    free(ages->older);
    *ages = (struct ages){0};
}
