/* steps_x86_64.h: see steps.h. */
#pragma once
#include "preload/unwind/rules_x86_64.h"
#include "preload/unwind/step_parts.h"

#include <ucontext.h>

#define CODE_END (1ULL << 47)

static INLINE struct registers caller_of_hook(const uintptr_t *frame) {
    return (struct registers){.pc = frame[1], .sp = (uintptr_t)(frame + 2), .bp = frame[0]};
}

static inline uintptr_t saved_register(uintptr_t sp, int name) {
    return sp + offsetof(ucontext_t, uc_mcontext.gregs) + (size_t)name * sizeof(greg_t);
}

static INLINE bool may_be_code(uintptr_t pc) {
    return pc - LOWEST_CODE < CODE_END - LOWEST_CODE;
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
    unsigned kind = rule_kind(rule);
    if (LIKELY(kind == RULE_SP))
        return step_to_cfa(at, at->sp + rule_offset(rule), rule_bp_words(rule), end);
    if (kind == RULE_BP)
        return is_in_frame(at->bp, at->sp) &&
               step_to_cfa(at, at->bp + rule_offset(rule), rule_bp_words(rule), end);
    if (kind == RULE_REALIGNED)
        return step_realigned(at, rule_offset(rule), end);
    return kind == RULE_SIGNAL && step_over_signal(at, end);
}

/* Adds the slots that `step` read. Checks are compared from last to first, so a slot comes before
 * those that say where it is. */
static INLINE struct check *add_checks(struct check *check, const struct registers *at, rule_t rule,
                                       uintptr_t cfa, bool caller_needs_bp) {
    if (LIKELY(rule_kind(rule) <= RULE_BP)) {
        uintptr_t bp_words = rule_bp_words(rule);
        if (caller_needs_bp && bp_words != BP_KEPT && bp_words != BP_LOST)
            check = add_check(check, cfa - 8 * bp_words);
        return add_check(check, cfa - 8);
    }
    if (rule_kind(rule) == RULE_REALIGNED) {
        check = add_check(add_check(check, at->bp), cfa - 8);
        return add_check(check, at->bp - rule_offset(rule));
    }
    check = add_check(check, saved_register(at->sp, REG_RBP));
    check = add_check(check, saved_register(at->sp, REG_RSP));
    return add_check(check, saved_register(at->sp, REG_RIP));
}

static INLINE struct check *add_hook_checks(struct check *check, const uintptr_t *frame,
                                            bool needs_bp) {
    return needs_bp ? add_check(check, (uintptr_t)frame) : check;
}

static INLINE bool step_follows_bp(rule_t rule) {
    return rule_kind(rule) == RULE_BP || rule_kind(rule) == RULE_REALIGNED;
}

static INLINE bool step_keeps_bp(rule_t rule) {
    return rule_bp_words(rule) == BP_KEPT;
}

static INLINE bool step_is_over_signal(rule_t rule) {
    return rule_kind(rule) == RULE_SIGNAL;
}
