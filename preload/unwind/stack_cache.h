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

enum { CACHE_BRANCHES = 1 << 12, CACHE_STEPS = 1 << 15, CACHE_MISS = UINT32_MAX };
#define CACHE_END_OF_RUN (1ULL << 63)

struct stack_cache {
    uint32_t branch_count, step_count;
    uint32_t branch_mask; /* of an offset in `branches`, in bytes; 0 until there is one */
    bool is_shrunk;
    struct cache_branch {
        uintptr_t value; /* what the slot held */
        /* The low half of the hook's frame at the root, which is even; else one more than that of
         * the step that failed. */
        uint32_t from;
        uint32_t to; /* the next step's offset in the cache, in bytes; 0 if the entry is free */
    } branches[CACHE_BRANCHES];
    struct __attribute__((packed, aligned(2))) cache_step {
        /* The end of a run has CACHE_END_OF_RUN, so that it matches no slot, and the stack's id. */
        uintptr_t value;
        uint16_t distance; /* of the slot from the hook's frame, in words */
    } steps[CACHE_STEPS];
};

/* False if there is no branch for that value there. `*branch` is then the free entry where it
 * belongs. */
static INLINE bool stack_cache_branch(struct stack_cache *cache, uintptr_t from, uintptr_t value,
                                      struct cache_branch **branch) {
    for (uint32_t at = (uint32_t)(value + from * 8) * 0x9e3779b1U >> 16;; at += sizeof **branch) {
        at &= cache->branch_mask;
        *branch = (struct cache_branch *)((char *)cache->branches + at);
        if (LIKELY((*branch)->value == value && (*branch)->from == (uint32_t)from))
            return true;
        if (!(*branch)->to)
            return false;
    }
}

static INLINE const struct cache_step *stack_cache_run(const struct stack_cache *cache,
                                                       const struct cache_branch *branch) {
    return (const struct cache_step *)((const char *)cache + branch->to);
}

/* The empty asm keeps the compiler from preparing the result at every step. */
static INLINE const struct cache_step *stack_cache_first_mismatch(const struct cache_step *steps,
                                                                  const uintptr_t *hook_frame) {
    for (;; steps += 4) {
#pragma GCC unroll 4
        for (int i = 0; i < 4; i++) {
            if (UNLIKELY(slot_key(hook_frame[steps[i].distance]) != steps[i].value)) {
                __asm__ volatile("" : "+r"(steps));
                return steps + i;
            }
        }
    }
}

/* False if the stack is not known. */
static INLINE bool stack_cache_look_up(struct stack_cache *cache, const uintptr_t *hook_frame,
                                       uint32_t *id) {
    uintptr_t from = (uintptr_t)hook_frame;
    uintptr_t value = slot_key(hook_frame[1]);
    for (struct cache_branch *branch; LIKELY(stack_cache_branch(cache, from, value, &branch));) {
        const struct cache_step *step =
            stack_cache_first_mismatch(stack_cache_run(cache, branch), hook_frame);
        if (LIKELY(step->value & CACHE_END_OF_RUN)) {
            *id = (uint32_t)step->value;
            return true;
        }
        from = (uintptr_t)step + 1;
        value = slot_key(hook_frame[step->distance]);
    }
    return false;
}

static INLINE uint32_t stack_cache_find(struct stack_cache *cache, const uintptr_t *hook_frame) {
    uint32_t id;
    return stack_cache_look_up(cache, hook_frame, &id) ? id : CACHE_MISS;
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
