#include "preload/record/sampler.h"

#include "preload/record/owned_ranges.h"
#include "protocol/pages.h"

#include <string.h>

/* A bucket that has once overflowed lets all its frees through; the collector ignores the extras.
 */
enum { PLACES = 7, OVERFLOWED = 1 << PLACES, BUCKETS = 1 << SAMPLER_BUCKET_BITS };

_Atomic uint8_t *sampler_filter;
static _Atomic(const void *) (*buckets)[PLACES + 1];
static _Atomic uint8_t *filter; /* stays, for calls in flight when sampling ends */
static _Atomic uint64_t random_state;

static uint64_t next_random(void) {
    uint64_t bits = atomic_fetch_add_explicit(&random_state, 0x9e3779b97f4a7c15ULL,
                                              memory_order_relaxed); /* a counter */
    for (int i = 0; i < 3; i++)
        bits = (bits ^ bits >> 32) * 0xd6e8feb86659fd93ULL;
    return bits ^ bits >> 32;
}

bool sampler_start(void) {
    sampler_filter = NULL;
    if (!shim.settings.sample_bytes)
        return true;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    if (shim.settings.seed)
        random_state = shim.settings.seed;
    else
        random_state = (uint64_t)now.tv_nsec << 32 ^ (uint64_t)now.tv_sec ^ (uint64_t)getpid();
    random_state = next_random();
    size_t bytes = BUCKETS * (sizeof *buckets + 1);
    if (buckets)
        pages_blank(buckets, bytes);
    else
        buckets = pages_new(bytes);
    if (!buckets)
        return false;
    owned_ranges_add(RANGE_OF_TRACER, (uintptr_t)buckets, bytes);
    sampler_filter = filter = (_Atomic uint8_t *)(buckets + BUCKETS);
    return true;
}

void sampler_after_fork(void) {
    random_state = next_random() + (uint64_t)shim.pid;
    this_thread.bytes_to_skip = 0;
    this_thread.has_drawn = false;
}

/* The natural logarithm of a number in (0, 1]; the shim links no libm. */
static double logarithm(double number) {
    enum { FRACTION_BITS = 52, EXPONENT_BIAS = 1023 }; /* of a double */
    uint64_t bits;
    memcpy(&bits, &number, sizeof bits);
    int exponent = (int)(bits >> FRACTION_BITS) - EXPONENT_BIAS;
    bits = (bits & ((1ULL << FRACTION_BITS) - 1)) | (uint64_t)EXPONENT_BIAS << FRACTION_BITS;
    memcpy(&number, &bits, sizeof bits);
    /* Now it is in [1, 2), and its logarithm is 2 * (ratio + ratio^3 / 3 + ratio^5 / 5 + ...). */
    double ratio = (number - 1) / (number + 1);
    double sum = 0;
    for (int odd = 21; odd > 0; odd -= 2)
        sum = sum * ratio * ratio + 1.0 / odd;
    return exponent * 0.6931471805599453 + 2 * ratio * sum;
}

static void draw(void) {
    double gap = -logarithm((double)((next_random() >> 11) + 1) * 0x1p-53) *
                 (double)shim.settings.sample_bytes;
    this_thread.bytes_to_skip = gap > 0 ? (size_t)gap : 0;
    this_thread.has_drawn = true;
}

bool sampler_picks(size_t size) {
    if (!this_thread.has_drawn)
        draw();
    if (sampler_skips(size))
        return false;
    draw();
    return true;
}

void sampler_remember(const void *block) {
    size_t bucket = sampler_bucket_of(block);
    size_t place = 0;
    for (; place < PLACES; place++) {
        const void *none = NULL;
        if (atomic_compare_exchange_strong(&buckets[bucket][place], &none, block))
            break;
    }
    filter[bucket] |= (uint8_t)(1U << place); /* OVERFLOWED, if no place was free */
}

bool sampler_forget(const void *block) {
    size_t bucket = sampler_bucket_of(block);
    for (size_t place = 0; place < PLACES; place++) {
        if (buckets[bucket][place] == block) {
            filter[bucket] &= (uint8_t) ~(1U << place); /* before the place can be taken again */
            buckets[bucket][place] = NULL;
            return true;
        }
    }
    return filter[bucket] & OVERFLOWED;
}
