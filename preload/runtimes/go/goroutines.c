/* C code runs on the thread's own stack, and the Go code that called it on the goroutine's. A
 * callback goes to the goroutine's again, so one walk may change stacks several times:
 *
 *     thread:     malloc < work < | asmcgocall           crosscall2 < each < | asmcgocall
 *     goroutine:                    cgocall < visit < callback |               cgocall < main.main
 *
 * asmcgocall has left the goroutine and the depth of its stack on the thread's. From there frame
 * pointers lead outward, and at a callback back to the thread's stack.
 *
 * Invariant: a goroutine's stack does not move while it runs C code. */
#include "preload/runtimes/go/runtime.h"

#include "preload/probes.h"
#include "preload/record/recorder.h"
#include "preload/runtimes/go/machine_code.h"

#include <sys/param.h>

enum { SMALLEST_STACK_BYTES = 2048, PAGE_BYTES = 4096, READABLE_SLOTS = 512 };

struct goroutine_stack {
    uintptr_t low, high;
};

struct saved_place {
    uintptr_t return_address;
    struct go_slots slots;
};

struct go_cache {
    struct saved_place known, refused;
    uintptr_t readable_pages[READABLE_SLOTS]; /* of goroutines, which Go never unmaps */
    uintptr_t pcs[];
};

static bool are_found(struct go_slots slots) {
    return slots.goroutine != slots.depth;
}

static struct go_slots slots_at(struct go_cache *cache, uintptr_t pc) {
    if (LIKELY(pc == cache->known.return_address))
        return cache->known.slots;
    struct saved_place found = {.return_address = pc};
    if (pc != cache->refused.return_address && probe_is_readable(pc) &&
        probe_is_readable(pc + GO_CODE_BYTES))
        found.slots = go_find_slots((const uint8_t *)pc);
    *(are_found(found.slots) ? &cache->known : &cache->refused) = found;
    return found.slots;
}

static bool may_read(struct go_cache *cache, uintptr_t goroutine) {
    uintptr_t page = goroutine / PAGE_BYTES;
    uintptr_t *slot = &cache->readable_pages[page % READABLE_SLOTS];
    if (!page || goroutine % 16 || (*slot != page && !probe_is_readable(goroutine)))
        return false;
    *slot = page;
    return true;
}

static bool holds_frame(struct goroutine_stack stack, uintptr_t bp) {
    return bp >= stack.low && bp < stack.high - 8 && bp % 8 == 0;
}

/* From asmcgocall's frame on the thread's stack, to the goroutine's. `at->sp` is then where that
 * one stopped, and `at->bp` its innermost frame. */
static bool enter_goroutine(struct go_cache *cache, struct registers *at, uintptr_t *end,
                            struct goroutine_stack *stack) {
    struct go_slots slots = slots_at(cache, at->pc);
    uintptr_t lowest = at->sp + MIN(slots.goroutine, slots.depth);
    if (!are_found(slots) || !stack_bounds_admit(end, at->sp, lowest, lowest + 16))
        return false;
    uintptr_t goroutine = load(at->sp + slots.goroutine), depth = load(at->sp + slots.depth);
    if (!may_read(cache, goroutine))
        return false;
    *stack = (struct goroutine_stack){load(goroutine), load(goroutine + 8)};
    uintptr_t bytes = stack->high - stack->low;
    if (bytes < SMALLEST_STACK_BYTES || bytes > LARGEST_FRAME || bytes & (bytes - 1) ||
        stack->high % SMALLEST_STACK_BYTES || depth > bytes || depth < 8)
        return false;
    if (!go_enter_frames(at, stack->high - depth) || at->sp < stack->low)
        return false;
    stack->low = at->sp;
    return holds_frame(*stack, at->bp);
}

struct trail {
    uintptr_t *pcs;
    uint32_t count, limit;
};

static bool add(struct trail *trail, uintptr_t pc) {
    if (trail->count == trail->limit || !may_be_code(pc))
        return false;
    trail->pcs[trail->count++] = pc;
    return true;
}

/* Returns the frame pointer that leads off the goroutine's stack, which is 0 at its end. */
static uintptr_t follow_goroutine(struct trail *trail, struct registers at,
                                  struct goroutine_stack stack) {
    if (at.bp != at.sp)
        add(trail, load(at.sp));
    while (holds_frame(stack, at.bp) && add(trail, load(at.bp + 8))) {
        stack.low = at.bp + 16;
        at.bp = load(at.bp);
    }
    return at.bp;
}

/* Returns how the stack ends; or STACK_FIRST_ID if it has no goroutine. */
static uint32_t walk(struct go_cache *cache, struct trail *trail, struct registers at) {
    enum { CALLBACK_FRAMES = 2 }; /* cgocallback and crosscall2 */
    uintptr_t end = stack_bounds_end(at.sp);
    uint32_t ending = STACK_FIRST_ID;
    for (unsigned go_frames = 0; add(trail, at.pc);) {
        rule_t rule = rule_find(at.pc);
        if (step(&at, rule, &end)) {
            go_frames = 0;
            continue;
        }
        if (rule != RULE_UNKNOWN)
            return ending != STACK_FIRST_ID && rule == RULE_END ? STACK_WHOLE : ending;
        if (go_frames && go_frames-- && go_step_in_callback(&at, &end))
            continue;
        struct registers in_go = at;
        struct goroutine_stack stack;
        if (!enter_goroutine(cache, &in_go, &end, &stack))
            return ending;
        ending = STACK_BROKEN;
        at.bp = follow_goroutine(trail, in_go, stack);
        if (!at.bp)
            return STACK_WHOLE;
        if (!go_step_in_callback(&at, &end))
            break;
        go_frames = CALLBACK_FRAMES;
    }
    return ending == STACK_BROKEN && trail->count == trail->limit ? STACK_CUT : ending;
}

uint32_t go_stack(struct recorder *recorder, const uintptr_t *hook_frame, uint32_t native) {
    struct stack_ids *ids = &recorder->ids;
    if (!ids->may_be_interpreted[native])
        return native;
    struct go_cache *cache =
        runtimes_cache(recorder, sizeof *cache + ids->depth * sizeof *cache->pcs);
    if (!cache)
        return native;
    struct trail trail = {.pcs = cache->pcs, .limit = ids->depth};
    uint32_t id = walk(cache, &trail, caller_of_hook(hook_frame));
    if (id == STACK_FIRST_ID)
        return native;
    while (trail.count)
        id = stack_ids_extend(recorder, ids, id, trail.pcs[--trail.count]);
    return id;
}
