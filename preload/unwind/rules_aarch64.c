#include "preload/unwind/rules_aarch64.h"

#include "preload/libc/libc.h"
#include "preload/probes.h"
#include "preload/unwind/frames.h"

uintptr_t rule_return_of_context(const ucontext_t *context) {
    return context->uc_mcontext.regs[COLUMN_RETURN];
}

/* The kernel's way back from a handler has no unwind table that can be relied on. */
static bool returns_from_signal(uintptr_t pc) {
    static const uint32_t code[] = {0xd2801168, 0xd4000001}; /* mov x8, SYS_rt_sigreturn; svc 0 */
    return pc % INSTRUCTION_ALIGNMENT == 0 && probe_is_readable(pc) &&
           *(const uint32_t *)pc == code[0] && probe_is_readable(pc + sizeof *code) &&
           !memcmp((const void *)pc, code, sizeof code);
}

rule_t rule_of_signal_return(uintptr_t pc) {
    return returns_from_signal(pc) ? RULE_SIGNAL : RULE_UNKNOWN;
}

/* The bits that say where the return address is; 0 if it is too far from both ends. */
static rule_t slot_bits(const struct cfi_row *row) {
    int64_t below_cfa = -(int64_t)row->return_address.offset / 8;
    int64_t above_register = row->offset / 8 - below_cfa;
    if (row->return_address.offset % 8 || below_cfa <= 0 || above_register < 0)
        return 0;
    if (below_cfa < RULE_SLOT_LIMIT)
        return RULE_SLOT_IS_BELOW_CFA | (rule_t)below_cfa << RULE_SLOT_SHIFT;
    if (above_register < RULE_SLOT_LIMIT && above_register)
        return (rule_t)above_register << RULE_SLOT_SHIFT;
    return 0;
}

static rule_t bp_bits(const struct cfi_row *row) {
    struct cfi_location bp = row->frame_pointer;
    if (bp.how == CFI_SAME)
        return 0;
    bool is_in_record = bp.how == CFI_AT_CFA_OFFSET && bp.offset == row->return_address.offset - 8;
    return is_in_record ? RULE_SAVES_BP : RULE_LOSES_BP;
}

static rule_t reduce(const struct cfi_row *row) {
    if (row->return_address.how == CFI_UNDEFINED)
        return RULE_END;
    if (row->how != CFA_FROM_COLUMN || (row->column != COLUMN_SP && row->column != COLUMN_BP) ||
        row->offset < 0 || row->offset % 16 || row->offset >= RULE_OFFSET_LIMIT)
        return RULE_UNKNOWN;
    rule_t offset = (rule_t)(row->offset / 16) << RULE_OFFSET_SHIFT;
    if (row->return_address.how == CFI_SAME && row->column == COLUMN_SP)
        return RULE_LINK | offset;
    if (row->return_address.how != CFI_AT_CFA_OFFSET)
        return RULE_UNKNOWN;
    rule_t slot = slot_bits(row);
    if (!slot && row->return_address.offset != -row->offset)
        return RULE_UNKNOWN;
    return (row->column == COLUMN_SP ? RULE_SP : RULE_BP) | bp_bits(row) | slot | offset;
}

static bool has_record_at_bp(const struct cfi_row *row) {
    return row->how == CFA_FROM_COLUMN && row->column == COLUMN_BP &&
           row->return_address.how == CFI_AT_CFA_OFFSET &&
           row->offset + row->return_address.offset == 8 && bp_bits(row) == RULE_SAVES_BP;
}

/* Hand-written code, as libffi's, may give a CFA that is not its caller's sp. */
rule_t rule_of_frame(const struct cfi_frame *frame) {
    const struct cfi_row *row = &frame->row;
    if (frame->is_signal_frame)
        return RULE_UNKNOWN;
    rule_t rule = reduce(row);
    if (has_record_at_bp(row) && (rule == RULE_UNKNOWN || row->return_address.offset >= 0))
        return RULE_RECORD | RULE_SAVES_BP;
    return rule;
}

/* A JIT's code has no unwind table, so its frame pointer is followed. That is a guess, which is
 * made only on the thread's own stack. */
rule_t rule_guess(uintptr_t pc, uintptr_t sp) {
    if (!rule_is_for_jit(pc) || !libc_stack_top(sp))
        return RULE_UNKNOWN;
    return RULE_RECORD | RULE_SAVES_BP;
}
