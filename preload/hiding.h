/* hiding.h: keeps the tracer's own calls, and an allocator's calls to itself, out of the record.
 *
 *     struct hider outer = hiding_begin();
 *     ...
 *     hiding_end(outer);
 *
 * Only callees are hidden. A signal handler that runs meanwhile is the program, and is recorded. */
#pragma once
#include "preload/shim.h"

static INLINE struct hider hiding_begin(void) {
    struct hider outer = this_thread.hider;
    this_thread.hider =
        (struct hider){(uintptr_t)__builtin_dwarf_cfa(), (uintptr_t)__builtin_return_address(0)};
    atomic_signal_fence(memory_order_seq_cst); /* or a handler could set `ready` again */
    this_thread.ready = NULL;
    return outer;
}

static INLINE void hiding_settle(void) {
    this_thread.ready = this_thread.hider.frame ? NULL : this_thread.recorder;
}

static INLINE void hiding_end(struct hider outer) {
    this_thread.hider = outer;
    atomic_signal_fence(memory_order_seq_cst);
    hiding_settle();
}

/* Where the stack does not show whose call it is, this counts it as lost, and says true. */
bool hiding_judge_call(void);

/* Whether the hook that is running must record nothing. */
static INLINE bool hiding_covers_call(void) {
    return UNLIKELY(this_thread.hider.frame) && hiding_judge_call();
}
