/* reentry.h: keeps the tracer's own calls, and an allocator's calls to itself, out of the record.
 *
 *     struct reentry_guard outer = reentry_guard_begin();
 *     ...
 *     reentry_guard_end(outer);
 *
 * Only the guarded function's callees are left out. A signal handler that runs meanwhile is the
 * program, and is recorded. A flag could not tell the two apart, so the guard notes its frame, and
 * a hook that finds a guard unwinds to see whether it meets that frame or a signal frame first. */
#pragma once
#include "preload/shim.h"

static INLINE struct reentry_guard reentry_guard_begin(void) {
    struct reentry_guard outer = this_thread.guard;
    this_thread.guard = (struct reentry_guard){(uintptr_t)__builtin_dwarf_cfa(),
                                               (uintptr_t)__builtin_return_address(0)};
    atomic_signal_fence(memory_order_seq_cst); /* or a handler could set `ready` again */
    this_thread.ready = NULL;
    return outer;
}

/* Under a guard, every hook must take the slow path. */
static INLINE void reentry_update_fast_path(void) {
    this_thread.ready = this_thread.guard.frame ? NULL : this_thread.recorder;
}

static INLINE void reentry_guard_end(struct reentry_guard outer) {
    this_thread.guard = outer;
    atomic_signal_fence(memory_order_seq_cst);
    reentry_update_fast_path();
}

/* True if the call comes from under the guard. Where the stack does not show whose call it is,
 * this is true too, and the call is counted as lost. */
bool reentry_check_stack(void);

/* Whether the hook that is running must record nothing. */
static INLINE bool reentry_is_nested_call(void) {
    return UNLIKELY(this_thread.guard.frame) && reentry_check_stack();
}
