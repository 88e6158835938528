/* The parts of walker.h and steps.h that depend on the processor, and are not inline. */
#include "preload/loader/glibc.h"
#include "preload/unwind/steps.h"
#include "preload/unwind/walker.h"

const struct processor processor = {.instruction_alignment = 1, .smallest_signal_frame = 1024};

bool walker_start(void) {
    rules_start();
    return true;
}

void walker_forget_rules(void) {
    rules_forget();
}

/* A JIT's code has no unwind table, so its frame pointer is followed. That is a guess, which is
 * made only on the thread's own stack. */
rule_t guess_rule(uintptr_t pc, uintptr_t sp) {
    enum { SAVED_WORDS = 2 }; /* the caller's rbp, and the return address */
    if (!rule_is_for_jit(pc) || !glibc_stack_top(sp))
        return RULE_UNKNOWN;
    return rule_make(RULE_BP, SAVED_WORDS, 8 * SAVED_WORDS);
}
