/* Unwinds a few frames with all the registers that a callee preserves. The walker follows only the
 * frame pointer, so this asks the unwind table about each of them in turn. */
#include "preload/libc/libc.h"
#include "preload/unwind/cfi.h"
#include "preload/unwind/stack_bounds.h"
#include "preload/unwind/walker.h"

enum { FRAME_LIMIT = 8 };
static const uint8_t kept_columns[] = {KEPT_COLUMNS};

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
    if (!libc_find_object((void *)(*pc - 1), &module))
        return 0;
    for (size_t i = 0; i < sizeof kept_columns; i++) {
        const struct cfi_row *row = &frame.row;
        if (!cfi_find(&module.tables, *pc - 1, (struct cfi_columns){kept_columns[i], COLUMN_RETURN},
                      &frame) ||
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
    *pc = without_signature(*pc);
    return frame.function_start;
}

NOINLINE bool walker_find_caller_of(const void *function, struct caller_state *caller) {
    struct caller_state state = {0};
    uintptr_t pc = save_registers(&state);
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
