/* sampler.h: chooses which allocations to record under MTRACE_SAMPLE. Every byte is equally likely
 * to be picked, as in a Poisson process, and a block counts as one byte more than it has. */
#pragma once
#include "preload/shim.h"

enum { SAMPLER_BUCKET_BITS = 14 };

/* Each byte says which places of a bucket of sampled addresses are in use. NULL unless sampling. */
extern HIDDEN _Atomic uint8_t *sampler_filter;

/* Starts or ends sampling, as the settings say. */
bool sampler_start(void);
/* Makes a forked child's choices independent of its parent's. */
void sampler_after_fork(void);

/* The whole cost of an allocation that is not sampled. Never true unless sampling. */
static INLINE bool sampler_skips(size_t size) {
    if (!sampler_filter || size >= this_thread.bytes_to_skip)
        return false;
    this_thread.bytes_to_skip -= size + 1;
    return true;
}

static INLINE size_t sampler_bucket_of(const void *block) {
    return (uint32_t)(uintptr_t)block * 0x9e3779b1U >> (32 - SAMPLER_BUCKET_BITS);
}

/* The whole cost of most frees. Only when sampling. */
static INLINE bool sampler_rules_out(_Atomic uint8_t *filter, const void *block) {
    /* Relaxed: the program's own synchronisation brought us the block, and with it this bit. */
    return !atomic_load_explicit(&filter[sampler_bucket_of(block)], memory_order_relaxed);
}

/* Decides for an allocation that sampler_skips has not passed, or was not asked about. */
bool sampler_picks(size_t size);
void sampler_remember(const void *block);
/* Whether the block may have been sampled; if so, it is forgotten. */
bool sampler_forget(const void *block);
