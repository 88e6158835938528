/* libunwind 1.8's unw_backtrace crashes on frames that use alloca. */
#include "preload/unwind/reference_steps.h"

#include "preload/libc/libc.h"
#include "preload/unwind/frames.h"
#include "preload/unwind/rules.h"

#include <dlfcn.h>
#include <ucontext.h>

enum { CURSOR_WORDS = 512, REGISTER_OF_PC = 30 /* its UNW_REG_IP */ };

static int (*init)(void *cursor, ucontext_t *context);
static int (*step)(void *cursor);
static int (*get)(void *cursor, int number, void **value);

bool reference_steps_load(void *library) {
    init = dlsym(library, "_ULaarch64_init_local");
    step = dlsym(library, "_ULaarch64_step");
    get = dlsym(library, "_ULaarch64_get_reg");
    return init && step && get;
}

/* A cursor and a context take more than a small signal stack has. */
bool reference_steps_have_room(const void *frame) {
    return libc_stack_top((uintptr_t)frame);
}

/* Where there is none, libunwind guesses, and reads wherever the guess leads. `address` is a return
 * address, or that of an interrupted instruction. */
static bool has_unwind_table(const void *address) {
    uintptr_t pc = without_signature((uintptr_t)address);
    return libc_find_object((void *)pc, &(struct loaded_object){0}) &&
           (rule_find(pc) != RULE_UNKNOWN || rule_find(pc + 1) != RULE_UNKNOWN);
}

NOINLINE int reference_steps_trace(void **pcs, int capacity) {
    static const uint8_t kept[] = {KEPT_COLUMNS};
    _Alignas(16) uint64_t cursor[CURSOR_WORDS];
    ucontext_t context; /* libunwind's begins as libc's does */
    struct caller_state state = {0};
    context.uc_mcontext.pc = save_registers(&state);
    context.uc_mcontext.sp = state.stack_pointer;
    for (size_t i = 0; i < sizeof kept; i++)
        context.uc_mcontext.regs[kept[i]] = state.kept_registers[i];
    int count = 0;
    if (init(cursor, &context))
        return 0;
    while (count < capacity && step(cursor) > 0 && !get(cursor, REGISTER_OF_PC, &pcs[count]))
        if (!has_unwind_table(pcs[count++]))
            break;
    return count;
}
