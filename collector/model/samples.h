/* samples.h: what one recorded block stands for. Under sampling, a block that had the chance p of
 * being picked stands for 1/p blocks of its size. */
#pragma once
#include "protocol/compiler.h"

#include <stdint.h>

struct sampling {
    uint64_t interval_bytes; /* 0 unless sampling */
    uint64_t draws;
};

struct weight {
    uint64_t size; /* of the block itself */
    int64_t bytes, blocks;
    double variance;
};

/* 1/p, for a block of that size. */
double sampling_factor(const struct sampling *sampling, uint64_t size);

/* 1/p is rounded up or down at random, so as to be right on average. The block's free must take
 * away the same, so the live table holds a "stored size": the size, and that choice in one more
 * bit. */
COLD uint64_t sample_stored_size(struct sampling *sampling, uint64_t size);
COLD struct weight sample_weight(const struct sampling *sampling, uint64_t stored_size);

static INLINE uint64_t sampling_stored_size(struct sampling *sampling, uint64_t size) {
    if (LIKELY(!sampling->interval_bytes))
        return size;
    return sample_stored_size(sampling, size);
}

static INLINE uint64_t sampling_true_size(const struct sampling *sampling, uint64_t stored_size) {
    return stored_size >> (sampling->interval_bytes != 0);
}

static INLINE struct weight sampling_weight(const struct sampling *sampling, uint64_t stored_size) {
    if (LIKELY(!sampling->interval_bytes))
        return (struct weight){.size = stored_size, .bytes = (int64_t)stored_size, .blocks = 1};
    return sample_weight(sampling, stored_size);
}
