#include "preload/unwind/stack_cache.h"

#include <assert.h>
#include <string.h>

enum { ADDRESS_BITS = 48, KEY_BITS = 47, LONGEST_ROUTE = 512, RETURN_ADDRESS_SLOT = 1 };

static size_t usable_branches(const struct stack_cache *cache) {
    return (1U << CACHE_BRANCH_BITS) - cache->unused_branch_bits;
}

void stack_cache_forget(struct stack_cache *cache) {
    if (cache->branch_count)
        memset(cache->branches, 0, usable_branches(cache) * sizeof *cache->branches);
    cache->branch_count = cache->step_count = 0;
}

void stack_cache_shrink(struct stack_cache *cache) {
    stack_cache_forget(cache);
    cache->unused_branch_bits = 0xfU << (CACHE_BRANCH_BITS - 4);
}

void stack_cache_expand(struct stack_cache *cache) {
    stack_cache_forget(cache);
    cache->unused_branch_bits = 0;
}

bool stack_cache_is_full(const struct stack_cache *cache, size_t count) {
    size_t branches = usable_branches(cache);
    return cache->branch_count == branches / 2 ||
           cache->step_count + count >= branches * (CACHE_STEPS >> CACHE_BRANCH_BITS);
}

/* Writes the checks as steps, inner to outer. False if one does not fit in a step. */
static bool encode(uint64_t *steps, const uintptr_t *hook_frame, const struct check *checks,
                   size_t count) {
    uint64_t excess = (uintptr_t)hook_frame >> ADDRESS_BITS |
                      slot_key(hook_frame[RETURN_ADDRESS_SLOT]) >> KEY_BITS;
    for (const struct check *check = checks + count; check-- != checks;) {
        uint64_t distance = ((uintptr_t)check->slot - (uintptr_t)hook_frame) / sizeof *hook_frame;
        excess |= distance >> 16 | slot_key(check->value) >> KEY_BITS;
        *steps++ = slot_key(check->value) << 16 | distance;
    }
    return !excess;
}

void stack_cache_add(struct stack_cache *cache, const uintptr_t *hook_frame,
                     const struct check *checks, size_t count, uint32_t id) {
    if (stack_cache_is_full(cache, count))
        stack_cache_forget(cache);
    uint64_t *route = cache->steps + cache->step_count, *end = route + count;
    if (count > LONGEST_ROUTE || !encode(route, hook_frame, checks, count))
        return;
    /* Repeats the lookup that failed, and drops from the new route the steps that it matched: what
     * is left becomes the new run. The route may have steps that the old run lacks, since a saved
     * frame pointer is checked only in stacks that go on to use it. Those are kept. */
    const void *from = hook_frame;
    uintptr_t value = slot_key(hook_frame[RETURN_ADDRESS_SLOT]);
    uint64_t *kept = route, *next = route;
    struct cache_branch *branch;
    while ((branch = stack_cache_branch(cache, from, value))->from_and_to) {
        for (const uint64_t *step = &cache->steps[(uint16_t)branch->from_and_to];; step++) {
            if ((int64_t)*step < 0)
                return;
            while (next < end && (uint16_t)*next < (uint16_t)*step)
                *kept++ = *next++;
            next += next < end && (uint16_t)*next == (uint16_t)*step;
            from = step;
            value = slot_key(hook_frame[(uint16_t)*step]);
            if (value != *step >> 16)
                break;
        }
    }
    while (next < end)
        *kept++ = *next++;
    *kept++ = 1ULL << 63 | (uint64_t)id << 16 | RETURN_ADDRESS_SLOT; /* equals no return address */
    *branch = (struct cache_branch){(uint64_t)(uintptr_t)from << 16 | cache->step_count, value};
    cache->step_count = (uint32_t)(kept - cache->steps);
    cache->branch_count++;
    assert(stack_cache_find(cache, hook_frame) == id);
}

bool stack_cache_is_valid(const struct stack_cache *cache) {
    uint32_t branches = 0, runs = 0;
    for (size_t i = 0; i < 1 << CACHE_BRANCH_BITS; i++) {
        uint64_t entry = cache->branches[i].from_and_to;
        uint16_t first = (uint16_t)entry;
        if (entry &&
            (first >= cache->step_count || (first && (int64_t)cache->steps[first - 1] >= 0)))
            return false;
        branches += entry != 0;
    }
    for (size_t i = 0; i < cache->step_count; i++)
        runs += (int64_t)cache->steps[i] < 0;
    return branches == cache->branch_count && runs == branches &&
           (!cache->step_count || (int64_t)cache->steps[cache->step_count - 1] < 0);
}
