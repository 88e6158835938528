/* Unwinds a few frames with all the registers that a callee preserves. The walker follows only rbp,
 * so this asks the unwind table about each of them in turn. */
#include "preload/loader/glibc.h"
#include "preload/unwind/cfi.h"
#include "preload/unwind/columns_x86_64.h"
#include "preload/unwind/stack_bounds.h"
#include "preload/unwind/walker.h"

enum { FRAME_LIMIT = 8 };
/* rbp, rbx and r12 to r15: the order in which walker_find_caller_of stores them. */
static const uint8_t kept_columns[KEPT_REGISTER_LIMIT] = {COLUMN_BP, 3, 12, 13, 14, 15};

/* Reads a register that `callee` saved in its frame, which ends at the caller's stack pointer. */
static bool load(const struct caller_state *callee, const struct caller_state *caller,
                 struct cfi_location saved, uint64_t *value) {
    uintptr_t sp = callee->stack_pointer;
    uintptr_t slot = caller->stack_pointer + (uint64_t)saved.offset;
    uintptr_t end = stack_bounds_end(sp);
    if (saved.how != CFI_AT_CFA_OFFSET || slot < sp ||
        !stack_bounds_admit(&end, sp, slot, slot + 8))
        return false;
    *value = *(const uint64_t *)slot;
    return true;
}

/* Moves to the caller, and gives the start of the function that it left; or 0. */
static uintptr_t step(struct caller_state *state, uintptr_t *pc) {
    struct loaded_object module;
    struct cfi_frame frame;
    struct caller_state callee = *state;
    if (!glibc_find_object((void *)(*pc - 1), &module))
        return 0;
    for (size_t i = 0; i < KEPT_REGISTER_LIMIT; i++) {
        const struct cfi_row *row = &frame.row;
        if (!cfi_find(module.eh_frame_hdr, *pc - 1,
                      (struct cfi_columns){kept_columns[i], COLUMN_RETURN}, &frame) ||
            frame.is_signal_frame || row->how != CFA_FROM_COLUMN ||
            (row->column != COLUMN_SP && row->column != COLUMN_BP))
            return 0;
        uint64_t base = row->column == COLUMN_SP ? callee.stack_pointer : callee.kept_registers[0];
        state->stack_pointer = base + (uint64_t)row->offset;
        if (row->frame_pointer.how == CFI_SAME)
            continue;
        if (!load(&callee, state, row->frame_pointer, &state->kept_registers[i]))
            return 0;
    }
    if (!load(&callee, state, frame.row.return_address, pc))
        return 0;
    return frame.function_start;
}

NOINLINE bool walker_find_caller_of(const void *function, struct caller_state *caller) {
    struct caller_state state;
    uintptr_t pc;
    __asm__ volatile("mov %%rsp, (%2); mov %%rbp, 8(%2); mov %%rbx, 16(%2); mov %%r12, 24(%2);"
                     "mov %%r13, 32(%2); mov %%r14, 40(%2); mov %%r15, 48(%2); lea 0(%%rip), %0"
                     : "=a"(pc), "=m"(state)
                     : "D"(&state));
    for (int left = FRAME_LIMIT; left; left--) {
        uintptr_t start = step(&state, &pc);
        if (!start)
            break;
        if (start == (uintptr_t)function) {
            *caller = state;
            return true;
        }
    }
    return false;
}
