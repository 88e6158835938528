#include "preload/unwind/stack_cache.h"

#include <assert.h>
#include <string.h>

enum { LONGEST_ROUTE = 512, RETURN_ADDRESS_SLOT = 1, SHRUNK_PARTS = 16 };

static size_t usable_branches(const struct stack_cache *cache) {
    return cache->is_shrunk ? CACHE_BRANCHES / SHRUNK_PARTS : CACHE_BRANCHES;
}

void stack_cache_forget(struct stack_cache *cache) {
    if (cache->branch_count)
        memset(cache->branches, 0, usable_branches(cache) * sizeof *cache->branches);
    cache->branch_count = cache->step_count = cache->branch_mask = 0;
}

void stack_cache_shrink(struct stack_cache *cache) {
    stack_cache_forget(cache);
    cache->is_shrunk = true;
}

void stack_cache_expand(struct stack_cache *cache) {
    stack_cache_forget(cache);
    cache->is_shrunk = false;
}

bool stack_cache_is_full(const struct stack_cache *cache, size_t count) {
    size_t branches = usable_branches(cache);
    return cache->branch_count == branches / 2 ||
           cache->step_count + count >= branches * (CACHE_STEPS / CACHE_BRANCHES);
}

/* Writes the checks as steps, inner to outer. False if one does not fit in a step. */
static bool encode(struct cache_step *steps, const uintptr_t *hook_frame,
                   const struct check *checks, size_t count) {
    uint64_t distances = 0, values = 0;
    for (const struct check *check = checks + count; check-- != checks;) {
        uint64_t distance = ((uintptr_t)check->slot - (uintptr_t)hook_frame) / sizeof *hook_frame;
        distances |= distance;
        values |= slot_key(check->value);
        *steps++ = (struct cache_step){slot_key(check->value), (uint16_t)distance};
    }
    return distances <= UINT16_MAX && !(values & CACHE_END_OF_RUN);
}

void stack_cache_add(struct stack_cache *cache, const uintptr_t *hook_frame,
                     const struct check *checks, size_t count, uint32_t id) {
    if (stack_cache_is_full(cache, count))
        stack_cache_forget(cache);
    struct cache_step *route = cache->steps + cache->step_count, *end = route + count;
    if (count > LONGEST_ROUTE || !encode(route, hook_frame, checks, count))
        return;
    cache->branch_mask = (uint32_t)((usable_branches(cache) - 1) * sizeof *cache->branches);
    /* Repeats the lookup that failed, and drops from the new route the steps that it matched: what
     * is left becomes the new run. The route may have steps that the old run lacks, since a saved
     * frame pointer is checked only in stacks that go on to use it. Those are kept. */
    uintptr_t from = (uintptr_t)hook_frame;
    uintptr_t value = slot_key(hook_frame[RETURN_ADDRESS_SLOT]);
    struct cache_step *kept = route, *next = route;
    struct cache_branch *branch;
    while (stack_cache_branch(cache, from, value, &branch)) {
        for (const struct cache_step *step = stack_cache_run(cache, branch);; step++) {
            if (step->value & CACHE_END_OF_RUN)
                return;
            while (next < end && next->distance < step->distance)
                *kept++ = *next++;
            next += next < end && next->distance == step->distance;
            from = (uintptr_t)step + 1;
            value = slot_key(hook_frame[step->distance]);
            if (value != step->value)
                break;
        }
    }
    if (kept != next)
        memmove(kept, next, (size_t)(end - next) * sizeof *next);
    kept += end - next;
    *kept++ = (struct cache_step){CACHE_END_OF_RUN | id, RETURN_ADDRESS_SLOT};
    *branch = (struct cache_branch){
        .value = value, .from = (uint32_t)from, .to = (uint32_t)((char *)route - (char *)cache)};
    cache->step_count = (uint32_t)(kept - cache->steps);
    cache->branch_count++;
    assert(stack_cache_find(cache, hook_frame) == id);
}

static bool ends_run(const struct cache_step *step) {
    return step->value & CACHE_END_OF_RUN;
}

bool stack_cache_is_valid(const struct stack_cache *cache) {
    uint32_t branches = 0, runs = 0;
    const struct cache_step *end = cache->steps + cache->step_count;
    for (size_t i = 0; i < CACHE_BRANCHES; i++) {
        if (!cache->branches[i].to)
            continue;
        const struct cache_step *first = stack_cache_run(cache, &cache->branches[i]);
        if (first >= end || (first != cache->steps && !ends_run(first - 1)))
            return false;
        branches++;
    }
    for (const struct cache_step *step = cache->steps; step < end; step++)
        runs += ends_run(step);
    return branches == cache->branch_count && runs == branches &&
           (!cache->step_count || ends_run(end - 1));
}
