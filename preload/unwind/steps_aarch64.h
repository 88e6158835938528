/* steps_aarch64.h: see steps.h. A return address on the stack may be signed. Checks compare it as
 * it is, since the same call at the same depth has the same signature. */
#pragma once
#include "preload/unwind/rules_aarch64.h"
#include "preload/unwind/step_parts.h"

#include <signal.h>
#include <ucontext.h>

#define CODE_END (1ULL << 48)

static INLINE struct registers caller_of_hook(const uintptr_t *frame) {
    return (struct registers){.pc = frame[1], .sp = frame[2], .bp = frame[0]};
}

/* In the signal frame at that address, x0 to x30 are followed by sp and pc. */
enum { SAVED_PC = COLUMN_SP + 1 };
static inline uintptr_t saved_register(uintptr_t signal_frame, unsigned number) {
    return signal_frame + sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext.regs) +
           number * sizeof(uintptr_t);
}

static INLINE bool may_be_code(uintptr_t pc) {
    return pc - LOWEST_CODE < CODE_END - LOWEST_CODE;
}

/* In each of the steps, `*end` is as in stack_bounds.h. The rest of the frame is not read, but the
 * next step trusts that the stack goes on as far as its sp. */
static INLINE bool step_to_cfa(struct registers *at, uintptr_t cfa, rule_t rule, uintptr_t *end) {
    uintptr_t slot = rule_return_slot(rule, cfa);
    uintptr_t lowest = rule & RULE_SAVES_BP ? slot - 8 : slot;
    if (UNLIKELY(cfa > *end) && (!stack_bounds_admit(end, at->sp, lowest, slot + 8) ||
                                 !stack_bounds_admit(end, at->sp, cfa - 8, cfa)))
        return false;
    if (LIKELY(rule & RULE_SAVES_BP))
        at->bp = load(lowest);
    else if (rule & RULE_LOSES_BP)
        at->bp = 0;
    at->sp = cfa;
    at->pc = without_signature(load(slot));
    return true;
}

/* A caller that has a table needs its true sp. Its own record, which x29 now points to, is at a
 * known distance from there. */
static inline bool step_by_record(struct registers *at, uintptr_t *end) {
    if (!is_in_frame(at->bp, at->sp) || !stack_bounds_admit(end, at->sp, at->bp, at->bp + 16))
        return false;
    struct registers caller = {
        .pc = without_signature(load(at->bp + 8)), .sp = at->bp + 16, .bp = load(at->bp)};
    rule_t rule = may_be_code(caller.pc) ? rule_find(caller.pc) : RULE_UNKNOWN;
    if (rule_kind(rule) == RULE_SP && rule & RULE_SAVES_BP) {
        uintptr_t sp = caller.bp + 8 - rule_return_slot(rule, rule_offset(rule));
        if (!is_in_frame(sp, caller.sp) || !stack_bounds_admit(end, at->sp, sp - 8, sp))
            return false;
        caller.sp = sp;
    }
    *at = caller;
    return true;
}

static inline bool step_over_signal(struct registers *at, uintptr_t *end) {
    uintptr_t frame = at->sp;
    /* Every true frame goes on with the vector registers. */
    uintptr_t vectors = frame + sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext.__reserved);
    if (!stack_bounds_admit(end, frame, frame, vectors + 8) ||
        (uint32_t)load(vectors) != FPSIMD_MAGIC)
        return false;
    uintptr_t sp = load(saved_register(frame, COLUMN_SP));
    if (sp % 8 || sp >= CODE_END)
        return false;
    /* Every later step looks at `pc - 1`, to land inside a call. Here the pc is that of the
     * interrupted instruction itself, so 1 is added to make up for it. */
    *at = (struct registers){.pc = load(saved_register(frame, SAVED_PC)) + 1,
                             .sp = sp,
                             .bp = load(saved_register(frame, COLUMN_BP))};
    /* A function that has not saved x30 needs the signal frame once more, and finds it by `bp`. */
    if (may_be_code(at->pc) && rule_kind(rule_find(at->pc)) == RULE_LINK)
        at->bp = frame;
    *end = 0; /* it may be another stack */
    return true;
}

static inline bool step_by_link(struct registers *at, rule_t rule) {
    bool was_interrupted = at->pc % INSTRUCTION_ALIGNMENT == 1;
    if (!was_interrupted || at->bp % 16 ||
        !stack_bounds_extend(at->bp, at->bp, saved_register(at->bp, SAVED_PC)))
        return false;
    *at = (struct registers){.pc = without_signature(load(saved_register(at->bp, COLUMN_RETURN))),
                             .sp = at->sp + rule_offset(rule),
                             .bp = load(saved_register(at->bp, COLUMN_BP))};
    return true;
}

/* Moves to the caller. False, with `at` unchanged, if the rule leads nowhere or off the stack. */
static INLINE bool step(struct registers *at, rule_t rule, uintptr_t *end) {
    unsigned kind = rule_kind(rule);
    if (LIKELY(kind == RULE_SP))
        return step_to_cfa(at, at->sp + rule_offset(rule), rule, end);
    if (kind == RULE_BP)
        return is_in_frame(at->bp, at->sp) &&
               step_to_cfa(at, at->bp + rule_offset(rule), rule, end);
    if (kind == RULE_RECORD)
        return step_by_record(at, end);
    if (kind == RULE_LINK)
        return step_by_link(at, rule);
    return kind == RULE_SIGNAL && step_over_signal(at, end);
}

/* Adds the slots that `step` read. Checks are compared from last to first, so a slot comes before
 * those that say where it is. */
static INLINE struct check *add_checks(struct check *check, const struct registers *at, rule_t rule,
                                       uintptr_t cfa, bool caller_needs_bp) {
    if (LIKELY(rule_kind(rule) <= RULE_BP)) {
        uintptr_t slot = rule_return_slot(rule, cfa);
        if (caller_needs_bp && rule & RULE_SAVES_BP)
            check = add_check(check, slot - 8);
        return add_check(check, slot);
    }
    if (rule_kind(rule) == RULE_RECORD)
        return add_check(add_check(check, at->bp), at->bp + 8);
    if (rule_kind(rule) == RULE_LINK)
        return add_check(check, saved_register(at->bp, COLUMN_RETURN));
    check = add_check(check, saved_register(at->sp, COLUMN_BP));
    check = add_check(check, saved_register(at->sp, COLUMN_SP));
    return add_check(check, saved_register(at->sp, SAVED_PC));
}

/* One call through a pointer may reach hooks whose frames differ in size. */
static INLINE struct check *add_hook_checks(struct check *check, const uintptr_t *frame,
                                            bool needs_bp) {
    check = add_check(check, (uintptr_t)(frame + 2));
    return needs_bp ? add_check(check, (uintptr_t)frame) : check;
}

static INLINE bool step_follows_bp(rule_t rule) {
    unsigned kind = rule_kind(rule);
    return kind == RULE_BP || kind == RULE_RECORD || kind == RULE_LINK;
}

static INLINE bool step_keeps_bp(rule_t rule) {
    return rule_kind(rule) != RULE_SIGNAL && !(rule & (RULE_SAVES_BP | RULE_LOSES_BP));
}

static INLINE bool step_is_over_signal(rule_t rule) {
    return rule_kind(rule) == RULE_SIGNAL;
}
