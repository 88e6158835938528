#include "snapshot/histogram.h"

static unsigned place_of(const struct histogram *histogram, unsigned class) {
    return (unsigned)__builtin_popcountll(histogram->classes & ((1ULL << class) - 1));
}

unsigned histogram_lifetime_class(int64_t lifetime_ms) {
    unsigned class = SIZE_CLASSES;
    for (; lifetime_ms >= SHORTEST_LIFETIME_MS && class < HISTOGRAM_CLASSES - 1; lifetime_ms /= 10)
        class ++;
    return class;
}

int64_t histogram_bound(unsigned class) {
    if (class == SIZE_CLASSES - 1 || class == HISTOGRAM_CLASSES - 1)
        return 0;
    if (class < SIZE_CLASSES)
        return INT64_C(8) << class;
    int64_t bound = SHORTEST_LIFETIME_MS;
    for (; class > SIZE_CLASSES; class --)
        bound *= 10;
    return bound;
}

int64_t histogram_count(const struct histogram *histogram, unsigned class) {
    return histogram->classes >> class & 1 ? histogram->counts[place_of(histogram, class)] : 0;
}

static void widen(struct arena *home, struct histogram *histogram, uint64_t classes) {
    struct histogram wider = {classes,
                              ARENA_NEW(home, int64_t, (size_t)__builtin_popcountll(classes))};
    for (uint64_t left = histogram->classes; left; left &= left - 1) {
        unsigned class = (unsigned)__builtin_ctzll(left);
        wider.counts[place_of(&wider, class)] = histogram_count(histogram, class);
    }
    *histogram = wider;
}

struct histogram histogram_of(struct arena *home, const int64_t counts[HISTOGRAM_CLASSES]) {
    uint64_t classes = 0;
    for (unsigned class = 0; class < HISTOGRAM_CLASSES; class ++)
        classes |= (uint64_t)(counts[class] != 0) << class;
    struct histogram histogram = {0};
    widen(home, &histogram, classes);
    for (int64_t *to = histogram.counts; classes; classes &= classes - 1)
        *to++ = counts[__builtin_ctzll(classes)];
    return histogram;
}

void histogram_add(struct arena *home, struct histogram *sum, const struct histogram *more,
                   int factor) {
    if (more->classes & ~sum->classes)
        widen(home, sum, sum->classes | more->classes);
    const int64_t *from = more->counts;
    for (uint64_t left = more->classes; left; left &= left - 1)
        sum->counts[place_of(sum, (unsigned)__builtin_ctzll(left))] += factor * *from++;
}
