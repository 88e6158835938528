#include "collector/model/samples.h"
#include "base/index.h"

#include <math.h>

/* As preload/record/sampler.h picks them. */
static double chance_of(const struct sampling *sampling, uint64_t size) {
    return -expm1(-(double)(size + 1) / (double)sampling->interval_bytes);
}

double sampling_factor(const struct sampling *sampling, uint64_t size) {
    return 1 / chance_of(sampling, size);
}

NOINLINE uint64_t sample_stored_size(struct sampling *sampling, uint64_t size) {
    double blocks = sampling_factor(sampling, size);
    /* The hash's top 53 bits, which a double holds exactly, as a fraction in [0, 1). */
    double luck = (double)(hash_mix(++sampling->draws, size) >> 11) * 0x1p-53;
    return size << 1 | (luck < blocks - floor(blocks));
}

NOINLINE struct weight sample_weight(const struct sampling *sampling, uint64_t stored_size) {
    uint64_t size = stored_size >> 1;
    double chance = chance_of(sampling, size);
    double bytes = (double)size / chance;
    return (struct weight){.size = size,
                           .bytes = llround(bytes),
                           .blocks = (int64_t)(1 / chance) + (int64_t)(stored_size & 1),
                           .variance = bytes * bytes * (1 - chance)};
}
