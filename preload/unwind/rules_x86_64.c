#include "preload/unwind/rules_x86_64.h"

#include "preload/libc/libc.h"
#include "preload/probes.h"
#include "preload/unwind/frames.h"

uintptr_t rule_return_of_context(const ucontext_t *context) {
    return *(uintptr_t *)context->uc_mcontext.gregs[REG_RSP];
}

/* glibc's way back from a handler has an unwind table, and musl's has none. */
static bool returns_from_signal(uintptr_t pc) {
    static const uint8_t code[] = {0x48, 0xc7, 0xc0, 15,  0,
                                   0,    0,    0x0f, 0x05}; /* mov $15, %rax; syscall */
    return libc_facts.lacks_unwind_tables && probe_is_readable(pc) &&
           *(const uint8_t *)pc == *code && probe_is_readable(pc + sizeof code) &&
           !memcmp((const void *)pc, code, sizeof code);
}

rule_t rule_of_signal_return(uintptr_t pc) {
    return returns_from_signal(pc) ? rule_make(RULE_SIGNAL, BP_LOST, 0) : RULE_UNKNOWN;
}

static rule_t reduce(const struct cfi_row *row) {
    struct cfi_location ret = row->return_address, bp = row->frame_pointer;
    if (ret.how == CFI_UNDEFINED)
        return RULE_END;
    bool is_realigned = row->how == CFA_LOADED_FROM_FRAME_POINTER;
    int64_t offset = is_realigned ? -row->offset : row->offset;
    if (ret.how != CFI_AT_CFA_OFFSET || ret.offset != -8 || offset <= 0 || offset % 8 ||
        offset >= RULE_OFFSET_LIMIT)
        return RULE_UNKNOWN;
    if (is_realigned && bp.how == CFI_AT_FRAME_POINTER)
        return rule_make(RULE_REALIGNED, BP_LOST, (uint32_t)offset);
    if (row->how != CFA_FROM_COLUMN || (row->column != COLUMN_SP && row->column != COLUMN_BP))
        return RULE_UNKNOWN;
    uint32_t bp_words = bp.how == CFI_SAME ? BP_KEPT : BP_LOST;
    if (bp.how == CFI_AT_CFA_OFFSET && bp.offset < 0 && bp.offset % 8 == 0 &&
        bp.offset > -8 * BP_LOST)
        bp_words = (uint32_t)(-bp.offset / 8);
    return rule_make(row->column == COLUMN_SP ? RULE_SP : RULE_BP, bp_words, (uint32_t)offset);
}

rule_t rule_of_frame(const struct cfi_frame *frame) {
    if (frame->is_signal_frame)
        return rule_make(RULE_SIGNAL, BP_LOST, 0);
    return reduce(&frame->row);
}

/* A JIT's code has no unwind table, so its frame pointer is followed. That is a guess, which is
 * made only on the thread's own stack. */
rule_t rule_guess(uintptr_t pc, uintptr_t sp) {
    enum { SAVED_WORDS = 2 }; /* the caller's rbp, and the return address */
    if (!rule_is_for_jit(pc) || !libc_stack_top(sp))
        return RULE_UNKNOWN;
    return rule_make(RULE_BP, SAVED_WORDS, 8 * SAVED_WORDS);
}
