/* stack_cache.h: recognises a stack that the thread has had before, without unwinding it.
 *
 * A walk reads a few stack slots: return addresses and saved frame pointers. If a later call has
 * its hook's frame at the same address, and those slots hold the same values, a walk would give the
 * same stack. So the cache is a trie of past walks, keyed by the slots that they read:
 *
 *     [frame+1]=A -- [frame+6]=B -- [frame+12]=C -> id 7
 *                               \-- [frame+12]=D -- [frame+20]=E -> id 9
 *
 * A "step" is one slot with its expected value. Each run of steps with no branch lies side by side
 * in `steps` and ends with the stack's id, so a lookup is mostly a tight loop of comparisons. Where
 * a slot holds another value, a hash table of branches says which run goes on from there.
 *
 * Invariant: a slot's position follows from the values of the slots before it. A lookup therefore
 * reads only what a real walk would read, and never leaves the stack.
 *
 * Empty when zeroed; it starts again when it is full. */
#pragma once
#include "preload/unwind/frames.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A slot that a walk read, and its value. */
struct check {
    const uintptr_t *slot;
    uintptr_t value;
};

enum { CACHE_BRANCH_BITS = 12, CACHE_STEPS = 1 << 15, CACHE_MISS = UINT32_MAX };

struct stack_cache {
    uint32_t branch_count, step_count;
    uint32_t unused_branch_bits; /* of an index into `branches`; 0 unless it is shrunk */
    struct cache_branch {
        /* from << 16 | the index of the next step; 0 if free. `from` is the address of the step
         * that failed or, at the root, of the hook's frame. */
        uint64_t from_and_to;
        uintptr_t value; /* what the slot held */
    } branches[1 << CACHE_BRANCH_BITS];
    /* value << 16 | the slot's distance in words from the hook's frame. The end of a run has the
     * top bit set, so that it matches no slot, and the stack's id in place of the value. */
    uint64_t steps[CACHE_STEPS];
};

/* The branch for that value there, or the free entry where it belongs. */
static INLINE struct cache_branch *stack_cache_branch(struct stack_cache *cache, const void *from,
                                                      uintptr_t value) {
    for (size_t at =
             ((uintptr_t)from * 31 ^ value) * 0x9e3779b97f4a7c15ULL >> (64 - CACHE_BRANCH_BITS);
         ; at = (at + 1) % (1 << CACHE_BRANCH_BITS)) {
        struct cache_branch *branch = &cache->branches[at & ~(size_t)cache->unused_branch_bits];
        if (LIKELY(branch->value == value && branch->from_and_to >> 16 == (uintptr_t)from) ||
            !branch->from_and_to)
            return branch;
    }
}

static INLINE uint32_t stack_cache_find(struct stack_cache *cache, const uintptr_t *hook_frame) {
    const struct cache_branch *branch =
        stack_cache_branch(cache, hook_frame, slot_key(hook_frame[1]));
    while (LIKELY(branch->from_and_to)) {
        const uint64_t *step = &cache->steps[(uint16_t)branch->from_and_to];
        uintptr_t value;
#pragma GCC unroll 4
        while ((value = slot_key(hook_frame[(uint16_t)*step])) == *step >> 16)
            step++;
        if ((int64_t)*step < 0)
            return (uint32_t)(*step >> 16);
        branch = stack_cache_branch(cache, step, value);
    }
    return CACHE_MISS;
}

/* After stack_cache_find has failed and a walk has given `id`. `checks` are outermost first. */
void stack_cache_add(struct stack_cache *cache, const uintptr_t *hook_frame,
                     const struct check *checks, size_t count, uint32_t id);
void stack_cache_forget(struct stack_cache *cache);
/* A shrunk cache touches a sixteenth of its memory. Shrinking or expanding empties it. */
void stack_cache_shrink(struct stack_cache *cache);
void stack_cache_expand(struct stack_cache *cache);
/* Whether adding that many checks would start it again. */
bool stack_cache_is_full(const struct stack_cache *cache, size_t count);
/* For tests: every branch leads to the start of a run, and every run ends with an id. */
bool stack_cache_is_valid(const struct stack_cache *cache);
