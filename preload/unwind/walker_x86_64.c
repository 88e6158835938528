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
#include "preload/loader/glibc.h"
#include "preload/record/recorder.h"
#include "preload/unwind/rules_x86_64.h"
#include "preload/unwind/stack_bounds.h"

#include <ucontext.h>

enum { CHECKS_PER_FRAME = 3, LOWEST_CODE = 1 << 16, LARGEST_FRAME = 1 << 30 };
#define CODE_END (1ULL << 47)

struct registers {
    uintptr_t pc, sp, bp;
};

struct frame {
    struct registers at;
    uint32_t id;     /* of the stack from here outward; in a frame just walked, its rule */
    uint16_t checks; /* how many confirm that stack */
    bool needs_bp;   /* that stack depends on what rbp is here */
};

struct walker {
    struct frame *last;   /* outermost first, after a sentinel whose id says how the walk ended */
    struct check *checks; /* outermost first */
    struct frame *walked; /* innermost first */
    uint32_t count, depth, last_cut_id;
    uint32_t reusable_count; /* `count`, or 0 if the last walk may have strayed */
    uintptr_t first_end;     /* of what the last walk could read without asking */
};

const struct processor processor = {1, 1024};

bool walker_start(void) {
    rules_start();
    return true;
}

void walker_forget_rules(void) {
    rules_forget();
}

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

static INLINE uintptr_t load(uintptr_t address) {
    return *(const uintptr_t *)address;
}

static uintptr_t saved_register(uintptr_t sp, int name) {
    return sp + offsetof(ucontext_t, uc_mcontext.gregs) + (size_t)name * sizeof(greg_t);
}

static INLINE bool may_be_code(uintptr_t pc) {
    return pc - LOWEST_CODE < CODE_END - LOWEST_CODE;
}

static INLINE bool is_in_frame(uintptr_t address, uintptr_t sp) {
    return address - sp < LARGEST_FRAME && address % 8 == 0;
}

/* In each of the steps, `*end` is as in stack_bounds.h. */
static INLINE bool step_to_cfa(struct registers *at, uintptr_t cfa, uintptr_t bp_words,
                               uintptr_t *end) {
    bool has_saved_bp = bp_words != BP_KEPT && bp_words != BP_LOST;
    if (UNLIKELY(!stack_bounds_admit(end, at->sp, cfa - 8 * (has_saved_bp ? bp_words : 1), cfa)))
        return false;
    if (UNLIKELY(bp_words == BP_LOST))
        at->bp = 0;
    else if (bp_words != BP_KEPT)
        at->bp = load(cfa - 8 * bp_words);
    at->sp = cfa;
    at->pc = load(cfa - 8);
    return true;
}

static INLINE bool step_realigned(struct registers *at, uintptr_t offset, uintptr_t *end) {
    uintptr_t slot = at->bp - offset;
    if (!is_in_frame(slot, at->sp) || !stack_bounds_admit(end, at->sp, slot, at->bp + 8))
        return false;
    uintptr_t cfa = load(slot);
    if (!is_in_frame(cfa - 8, at->bp) || !stack_bounds_admit(end, at->sp, cfa - 8, cfa))
        return false;
    *at = (struct registers){.pc = load(cfa - 8), .sp = cfa, .bp = load(at->bp)};
    return true;
}

static INLINE bool step_over_signal(struct registers *at, uintptr_t *end) {
    if (!stack_bounds_admit(end, at->sp, at->sp, saved_register(at->sp, NGREG)))
        return false;
    uintptr_t sp = load(saved_register(at->sp, REG_RSP));
    if (sp % 8 || sp >= CODE_END)
        return false;
    /* Every later step looks at `pc - 1`, to land inside a call. Here the pc is that of the
     * interrupted instruction itself, so 1 is added to make up for it. */
    *at = (struct registers){.pc = load(saved_register(at->sp, REG_RIP)) + 1,
                             .sp = sp,
                             .bp = load(saved_register(at->sp, REG_RBP))};
    *end = 0; /* it may be another stack */
    return true;
}

/* Moves to the caller. False, with `at` unchanged, if the rule leads nowhere or off the stack. */
static INLINE bool step(struct registers *at, rule_t rule, uintptr_t *end) {
    enum rule_kind kind = rule_kind(rule);
    if (LIKELY(kind == RULE_SP))
        return step_to_cfa(at, at->sp + rule_offset(rule), rule_bp_words(rule), end);
    if (kind == RULE_BP)
        return is_in_frame(at->bp, at->sp) &&
               step_to_cfa(at, at->bp + rule_offset(rule), rule_bp_words(rule), end);
    if (kind == RULE_REALIGNED)
        return step_realigned(at, rule_offset(rule), end);
    return kind == RULE_SIGNAL && step_over_signal(at, end);
}

static INLINE struct check *add_check(struct check *check, uintptr_t slot) {
    *check = (struct check){(const uintptr_t *)slot, load(slot)};
    return check + 1;
}

/* Adds the slots that `step` read. Checks are compared from last to first, so a slot comes before
 * those that say where it is. */
static INLINE struct check *add_checks(struct check *check, const struct frame *frame,
                                       uintptr_t cfa, bool caller_needs_bp) {
    rule_t rule = frame->id;
    if (LIKELY(rule_kind(rule) <= RULE_BP)) {
        uintptr_t bp_words = rule_bp_words(rule);
        if (caller_needs_bp && bp_words != BP_KEPT && bp_words != BP_LOST)
            check = add_check(check, cfa - 8 * bp_words);
        return add_check(check, cfa - 8);
    }
    if (rule_kind(rule) == RULE_REALIGNED) {
        check = add_check(add_check(check, frame->at.bp), cfa - 8);
        return add_check(check, frame->at.bp - rule_offset(rule));
    }
    check = add_check(check, saved_register(frame->at.sp, REG_RBP));
    check = add_check(check, saved_register(frame->at.sp, REG_RSP));
    return add_check(check, saved_register(frame->at.sp, REG_RIP));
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
 * next time. A step proves its page by finding a known return address there, unless it followed rbp
 * far away. `end_is_known` says that walked[count] is a real frame. */
static COLD NOINLINE bool may_have_strayed(const struct frame *walked, uint32_t count,
                                           bool end_is_known) {
    for (uint32_t i = 0; i < count; i++) {
        uintptr_t from = walked[i].at.sp, to = walked[i + 1].at.sp;
        if (!to || glibc_stack_top(to - 1) || !stack_bounds_pages_between(from, to))
            continue;
        enum rule_kind kind = rule_kind(walked[i].id);
        if ((kind == RULE_BP || kind == RULE_REALIGNED) && stack_bounds_pages_between(from, to) > 1)
            return true;
        if (i + 1 == count ? !end_is_known : walked[i + 1].id == RULE_UNKNOWN)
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
            check = add_checks(check, frame, frame[1].at.sp, needs_bp);
        needs_bp = rule_kind(rule) == RULE_BP || rule_kind(rule) == RULE_REALIGNED ||
                   (needs_bp && rule_bp_words(rule) == BP_KEPT);
        id = stack_ids_extend(recorder, &recorder->ids, id, frame->at.pc);
        *++outer = (struct frame){frame->at, id, (uint16_t)(check - walker->checks), needs_bp};
    }
    walker->count = walker->reusable_count = (uint32_t)(outer - walker->last);
    if (UNLIKELY(end != walker->first_end) && may_have_strayed(walker->walked, count, end_is_known))
        walker->reusable_count = 0;
    return id;
}

/* A JIT's code has no unwind table, so its frame pointer is followed. That is a guess, which is
 * made only on the thread's own stack. */
static NOINLINE rule_t guess_rule(uintptr_t pc, uintptr_t sp) {
    enum { SAVED_WORDS = 2 }; /* the caller's rbp, and the return address */
    if (!rule_is_for_jit(pc) || !glibc_stack_top(sp))
        return RULE_UNKNOWN;
    return rule_make(RULE_BP, SAVED_WORDS, 8 * SAVED_WORDS);
}

static INLINE struct registers caller_of_hook(const uintptr_t *frame) {
    return (struct registers){.pc = frame[1], .sp = (uintptr_t)(frame + 2), .bp = frame[0]};
}

static INLINE uint32_t walk(struct recorder *recorder, const uintptr_t *hook_frame) {
    struct walker *walker = recorder->unwind.walker;
    struct registers at = caller_of_hook(hook_frame);
    uintptr_t end = walker->first_end = stack_bounds_end(at.sp);
    struct frame *last = walker->last, *old = last + walker->reusable_count,
                 *walked = walker->walked;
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
            rule = walked[count - 1].id = guess_rule(at.pc, at.sp);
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
    size_t count = innermost->checks;
    if (innermost->needs_bp)
        add_check(walker->checks + count++, (uintptr_t)hook_frame);
    if (UNLIKELY(recorder->stack_cache.unused_branch_bits) &&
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

static bool agrees(const struct walker *walker, void *const *pcs, size_t count) {
    const struct frame *frame = walker->last + walker->count;
    for (size_t i = 0; i < walker->count; i++, frame--) {
        bool interrupted = i && rule_kind(rule_find(frame[1].at.pc)) == RULE_SIGNAL;
        if (i == count || frame->at.pc != (uintptr_t)pcs[i] + interrupted)
            return false;
        if (rule_find(frame->at.pc) == RULE_UNKNOWN) /* each guesses in its own way */
            return true;
    }
    if (frame->id == STACK_BROKEN) /* libunwind guesses on from here */
        return true;
    return (frame->id == STACK_CUT) == (count > walker->count);
}

enum comparison walker_compare(const struct walker *walker, void *const *pcs, size_t count) {
    return agrees(walker, pcs, count) ? STACKS_AGREE : STACKS_DISAGREE;
}

bool walker_meets_damage(const uintptr_t *hook_frame) {
    struct registers at = caller_of_hook(hook_frame);
    uintptr_t end = stack_bounds_end(at.sp);
    for (uint32_t left = unwind_depth(); left && at.pc; left--) {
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
        if (rule_kind(rule) == RULE_SIGNAL)
            return ORIGIN_HANDLER;
        if (!step(&at, rule, &end))
            return rule == RULE_END || rule == RULE_COROUTINE || !at.pc ? ORIGIN_THREAD
                                                                        : ORIGIN_UNKNOWN;
    }
    return ORIGIN_GUARD;
}
