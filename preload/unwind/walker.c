/* The walker steps from a frame to its caller by a cached rule for each return address. Successive
 * stacks of a thread share most of their outer frames, so it keeps the last stack, and stops as
 * soon as it meets a frame of that one: the same stack pointer and the same return address.
 *
 *     last stack:   main > serve > parse > new_token
 *     this one:     main > serve > reply > new_buffer      walks new_buffer and reply, meets serve
 *
 * Meeting a frame does not prove that its callers are the same, as `serve` may have returned and
 * been called again from elsewhere. So with each frame goes a list of "checks": the slots that the
 * walk read from there outward, with their values. Comparing those is much cheaper than walking. If
 * one differs, the walk goes on, and may meet a frame further out.
 *
 * Invariant: if the registers are those of last[i], and checks[0 .. last[i].checks) hold, then a
 * full walk from there gives last[i].id. The same checks make an entry in the stack cache.
 *
 * The stack may be damaged, so each step checks where it reads, and each return address is checked
 * before it becomes a frame. The first that fails ends the stack, as broken. Checks are read
 * again with no such care, so a walk that may have strayed into other memory is not used again. */
#include "preload/unwind/walker.h"

#include "preload/hooks/real.h"
#include "preload/libc/libc.h"
#include "preload/record/recorder.h"
#include "preload/unwind/stack_bounds.h"
#include "preload/unwind/steps.h"

struct frame {
    struct registers at;
    uint32_t id;     /* of the stack from here outward; in a frame just walked, its rule */
    uint16_t checks; /* how many confirm that stack */
    bool needs_bp;   /* that stack depends on what the frame pointer is here */
};

struct walker {
    struct frame *last;   /* outermost first, after a sentinel whose id says how the walk ended */
    struct check *checks; /* outermost first */
    struct frame *walked; /* innermost first */
    uint32_t count, depth, last_cut_id;
    uint32_t reusable_count; /* `count`, or 0 if the last walk may have strayed */
    uintptr_t first_end;     /* of what the last walk could read without asking */
};

size_t walker_bytes(void) {
    return sizeof(struct walker) + (unwind_depth() + 1) * (2 * sizeof(struct frame) +
                                                           CHECKS_PER_FRAME * sizeof(struct check));
}

struct walker *walker_init(void *memory) {
    struct walker *walker = memory;
    walker->depth = unwind_depth();
    walker->last = (struct frame *)(walker + 1);
    walker->walked = walker->last + walker->depth + 1;
    walker->checks = (struct check *)(walker->walked + walker->depth + 1);
    walker->last[0].at.sp = UINTPTR_MAX;
    return walker;
}

void walker_forget(struct walker *walker) {
    walker->count = walker->reusable_count = 0;
}

/* Inner to outer, so that each slot is known to be on today's stack before it is read. Returns 0,
 * or the number of the check that failed, counting from 1. */
static INLINE size_t first_failure(const struct check *checks, size_t count) {
#pragma GCC unroll 4
    for (; count; count--)
        if (UNLIKELY(*checks[count - 1].slot != checks[count - 1].value))
            break;
    return count;
}

/* Whether a step of the walk entered a page that may be no part of its stack, and so may be gone
 * next time. A step proves its page by finding a known return address there, unless it followed the
 * frame pointer far away. `end_is_known` says that walked[count] is a real frame. */
static COLD NOINLINE bool may_have_strayed(const struct frame *walked, uint32_t count,
                                           bool end_is_known) {
    for (uint32_t i = 0; i < count; i++) {
        uintptr_t from = walked[i].at.sp, to = walked[i + 1].at.sp;
        if (!to || libc_stack_top(to - 1) || !stack_bounds_pages_between(from, to))
            continue;
        if (step_follows_bp(walked[i].id) && stack_bounds_pages_between(from, to) > 1)
            return true;
        bool is_last = i + 1 == count;
        if (is_last && !end_is_known)
            return true;
        if (!is_last && walked[i + 1].id == RULE_UNKNOWN)
            return true;
    }
    return false;
}

/* Puts the `count` frames just walked on top of `outer`. walked[count] is where the walk stopped,
 * with an sp of 0 if the last step failed. */
static INLINE uint32_t remember(struct recorder *recorder, struct walker *walker,
                                struct frame *outer, uint32_t count, uintptr_t end) {
    bool end_is_known = outer != walker->last || outer->id == STACK_CUT;
    struct check *check = walker->checks + outer->checks;
    uint32_t id = outer->id;
    bool needs_bp = outer->needs_bp;
    for (const struct frame *frame = walker->walked + count; frame-- != walker->walked;) {
        rule_t rule = frame->id;
        if (LIKELY(frame[1].at.sp))
            check = add_checks(check, &frame->at, rule, frame[1].at.sp, needs_bp);
        needs_bp = step_follows_bp(rule) || (needs_bp && step_keeps_bp(rule));
        id = stack_ids_extend(recorder, &recorder->ids, id, frame->at.pc);
        *++outer = (struct frame){.at = frame->at,
                                  .id = id,
                                  .checks = (uint16_t)(check - walker->checks),
                                  .needs_bp = needs_bp};
    }
    walker->count = walker->reusable_count = (uint32_t)(outer - walker->last);
    if (UNLIKELY(end != walker->first_end) && may_have_strayed(walker->walked, count, end_is_known))
        walker->reusable_count = 0;
    return id;
}

static INLINE uint32_t walk(struct recorder *recorder, const uintptr_t *hook_frame) {
    struct walker *walker = recorder->unwind.walker;
    struct registers at = caller_of_hook(hook_frame);
    uintptr_t end = walker->first_end = stack_bounds_end(at.sp);
    struct frame *last = walker->last;
    struct frame *old = last + walker->reusable_count;
    struct frame *walked = walker->walked;
    uint32_t count = 0, ending;
    for (;;) {
        walked[count].at = at;
        while (old->at.sp < at.sp)
            old--;
        if (old->at.sp == at.sp && old->at.pc == at.pc && (!old->needs_bp || old->at.bp == at.bp)) {
            uint32_t total = (uint32_t)(old - last) + count;
            /* If the last stack was cut at the depth limit, it serves only at that same depth: a
             * shallower stack would need the frames that were cut off. */
            if (LIKELY(last->id == STACK_CUT ? total == walker->depth : total <= walker->depth)) {
                size_t failure = first_failure(walker->checks, old->checks);
                if (LIKELY(!failure))
                    return remember(recorder, walker, old, count, end);
                while (old->checks >= failure)
                    old--;
            }
        }
        if (UNLIKELY(!may_be_code(at.pc))) {
            ending = at.pc ? STACK_BROKEN : STACK_WHOLE;
            break;
        }
        if (UNLIKELY(count == walker->depth)) {
            ending = STACK_CUT;
            break;
        }
        rule_t rule = walked[count++].id = rule_find(at.pc);
        if (LIKELY(step(&at, rule, &end)))
            continue;
        if (rule == RULE_UNKNOWN) {
            rule = walked[count - 1].id = rule_guess(at.pc, at.sp);
            if (step(&at, rule, &end))
                continue;
        }
        if (rule == RULE_WILD)
            count--;
        else
            walked[count].at.sp = 0;
        ending = rule == RULE_END || rule == RULE_COROUTINE ? STACK_WHOLE : STACK_BROKEN;
        break;
    }
    last->id = ending;
    return remember(recorder, walker, last, count, end);
}

uint32_t walker_stack(struct recorder *recorder, const uintptr_t *hook_frame) {
    if (UNLIKELY(recorder->ids.next >= recorder->ids.roomy_below))
        stack_ids_make_room(recorder);
    uint32_t id = walk(recorder, hook_frame);
    struct walker *walker = recorder->unwind.walker;
    if (UNLIKELY(walker->reusable_count != walker->count))
        return id;
    const struct frame *innermost = walker->last + walker->count;
    struct check *end =
        add_hook_checks(walker->checks + innermost->checks, hook_frame, innermost->needs_bp);
    size_t count = (size_t)(end - walker->checks);
    if (UNLIKELY(recorder->stack_cache.is_shrunk) &&
        stack_cache_is_full(&recorder->stack_cache, count) &&
        stack_ids_take_allowance(recorder, sizeof recorder->stack_cache))
        stack_cache_expand(&recorder->stack_cache);
    /* A stack that was cut is seldom seen twice, and would crowd the others out. */
    if (walker->last->id != STACK_CUT || id == walker->last_cut_id)
        stack_cache_add(&recorder->stack_cache, hook_frame, walker->checks, count, id);
    else
        walker->last_cut_id = id;
    return id;
}

bool walker_agrees_with(const struct walker *walker, void *const *pcs, size_t count) {
    const struct frame *frame = walker->last + walker->count;
    for (size_t i = 0; i < walker->count; i++, frame--) {
        bool interrupted = i && step_is_over_signal(rule_find(frame[1].at.pc));
        if (i == count) /* on aarch64, libunwind 1.8 leaves out the outermost frame */
            return INSTRUCTION_ALIGNMENT > 1 && rule_find(frame->at.pc) == RULE_END;
        if (frame->at.pc != (uintptr_t)pcs[i] + interrupted)
            return false;
        if (rule_find(frame->at.pc) == RULE_UNKNOWN) /* each guesses in its own way */
            return true;
    }
    if (frame->id == STACK_BROKEN) /* libunwind guesses on from here */
        return true;
    return (frame->id == STACK_CUT) == (count > walker->count);
}

bool walker_meets_damage(const uintptr_t *hook_frame, size_t depth) {
    struct registers at = caller_of_hook(hook_frame);
    uintptr_t end = stack_bounds_end(at.sp);
    for (size_t left = depth; left && at.pc; left--) {
        if (!may_be_code(at.pc))
            return true;
        rule_t rule = rule_find(at.pc);
        if (!step(&at, rule, &end))
            return rule != RULE_END && rule != RULE_UNKNOWN;
    }
    return false;
}

enum origin walker_find_origin(const uintptr_t *frame, struct reentry_guard guard) {
    struct registers at = caller_of_hook(frame);
    uintptr_t end = stack_bounds_end(at.sp);
    while (at.sp != guard.frame || at.pc != guard.return_address) {
        /* Unloads are noticed only for modules that were announced, and none is announced here. So
         * only the rules of modules that stay loaded may go into the cache. */
        bool stays = code_range_holds(real_facts.own, (void *)at.pc) ||
                     code_range_holds(real_facts.allocator, (void *)at.pc);
        rule_t rule = stays ? rule_find(at.pc) : rule_read(at.pc);
        if (step_is_over_signal(rule))
            return ORIGIN_HANDLER;
        if (step(&at, rule, &end))
            continue;
        if (rule == RULE_END || rule == RULE_COROUTINE || !at.pc)
            return ORIGIN_THREAD;
        return ORIGIN_UNKNOWN;
    }
    return ORIGIN_GUARD;
}
