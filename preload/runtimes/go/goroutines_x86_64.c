/* C code runs on the thread's own stack, and the Go code that called it on the goroutine's. A
 * callback goes to the goroutine's again, so one walk may change stacks several times:
 *
 *     thread:     malloc < work < | asmcgocall           crosscall2 < each < | asmcgocall
 *     goroutine:                    cgocall < visit < callback |               cgocall < main.main
 *
 * asmcgocall has left the goroutine and the depth of its stack on the thread's. From there frame
 * pointers lead outward, and at a callback back to the thread's stack.
 *
 * Invariant: a goroutine's stack does not move while it runs C code. It may have moved during a
 * callback, so a frame pointer that C code has saved tells only the place within an aligned 2 KiB.
 */
#include "preload/runtimes/go/runtime.h"

#include "preload/probes.h"
#include "preload/record/recorder.h"
#include "preload/unwind/steps.h"

#include <string.h>

enum { SMALLEST_STACK_BYTES = 2048, PAGE_BYTES = 4096, READABLE_SLOTS = 512 };

struct goroutine_stack {
    uintptr_t low, high;
};

/* Where asmcgocall keeps the goroutine. The depth is in the word below. */
struct saved_place {
    uintptr_t return_address, offset;
};

/* After the call it loads the goroutine, `mov rdi, [rsp+N]`, and the top of that one's stack,
 * `mov rsi, [rdi+8]`. 0 if this is other code. */
static uintptr_t read_offset(const uint8_t *code) {
    enum { SEARCHED_BYTES = 32 };
    static const uint8_t load_goroutine[] = {0x48, 0x8b, 0x7c, 0x24};
    static const uint8_t load_top[] = {0x48, 0x8b, 0x77, 0x08, 0x48, 0x2b};
    if (!probe_is_readable((uintptr_t)code) ||
        !probe_is_readable((uintptr_t)code + 2UL * SEARCHED_BYTES))
        return 0;
    for (const uint8_t *at = code; at < code + SEARCHED_BYTES; at++)
        if (!memcmp(at, load_goroutine, sizeof load_goroutine) &&
            !memcmp(at + sizeof load_goroutine + 1, load_top, sizeof load_top))
            return at[sizeof load_goroutine] % 8 ? 0 : at[sizeof load_goroutine];
    return 0;
}

struct go_cache {
    struct saved_place known, refused;
    uintptr_t readable_pages[READABLE_SLOTS]; /* of goroutines, which Go never unmaps */
    uintptr_t pcs[];
};

static uintptr_t offset_at(struct go_cache *cache, uintptr_t pc) {
    if (LIKELY(pc == cache->known.return_address))
        return cache->known.offset;
    if (pc == cache->refused.return_address)
        return 0;
    struct saved_place found = {pc, read_offset((const uint8_t *)pc)};
    *(found.offset ? &cache->known : &cache->refused) = found;
    return found.offset;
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
    uintptr_t offset = offset_at(cache, at->pc);
    if (!offset || !at->bp ||
        !stack_bounds_admit(end, at->sp, at->sp + offset - 8, at->sp + offset + 8))
        return false;
    uintptr_t goroutine = load(at->sp + offset), depth = load(at->sp + offset - 8);
    if (!may_read(cache, goroutine))
        return false;
    *stack = (struct goroutine_stack){load(goroutine), load(goroutine + 8)};
    uintptr_t bytes = stack->high - stack->low;
    if (bytes < SMALLEST_STACK_BYTES || bytes > LARGEST_FRAME || bytes & (bytes - 1) ||
        stack->high % SMALLEST_STACK_BYTES || depth > bytes || depth < 8)
        return false;
    uintptr_t sp = stack->high - depth;
    at->bp = sp + (at->bp - sp) % SMALLEST_STACK_BYTES;
    at->sp = stack->low = sp;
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
    /* Before Go 1.21 asmcgocall had no frame, so its return address lies at the stack pointer. */
    if (at.bp != at.sp)
        add(trail, load(at.sp));
    while (holds_frame(stack, at.bp) && add(trail, load(at.bp + 8))) {
        stack.low = at.bp + 16;
        at.bp = load(at.bp);
    }
    return at.bp;
}

/* On the thread's stack. crosscall2 may save the frame pointer a second time, right under the
 * first. */
static bool step_by_frame_pointer(struct registers *at, uintptr_t *end) {
    if (is_in_frame(at->bp, at->sp) && stack_bounds_admit(end, at->sp, at->bp, at->bp + 8) &&
        load(at->bp) == at->bp + 8)
        at->bp += 8;
    return step(at, rule_make(RULE_BP, 2, 16), end);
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
        if (go_frames && go_frames-- && step_by_frame_pointer(&at, &end))
            continue;
        struct registers in_go = at;
        struct goroutine_stack stack;
        if (!enter_goroutine(cache, &in_go, &end, &stack))
            return ending;
        ending = STACK_BROKEN;
        at.bp = follow_goroutine(trail, in_go, stack);
        if (!at.bp)
            return STACK_WHOLE;
        if (!step_by_frame_pointer(&at, &end))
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
