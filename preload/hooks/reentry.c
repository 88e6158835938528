#include "preload/hooks/reentry.h"

#include "preload/unwind/walker.h"

NOINLINE bool reentry_check_stack(void) {
    if (shim.phase != SHIM_TRACING)
        return true;
    const uintptr_t *frame = HOOK_FRAME;
    /* Only the wrappers of a runtime's allocator set both guards, and no longjmp ever leaves those.
     */
    if (this_thread.guard.frame == this_thread.in_allocator.frame &&
        this_thread.guard.frame - (uintptr_t)frame < SMALLEST_SIGNAL_FRAME)
        return true;
    enum origin origin = walker_find_origin(frame, this_thread.guard);
    if (origin == ORIGIN_THREAD) /* an exception or a longjmp left the guarded function */
        this_thread.guard.frame = 0;
    /* A call that is too near the guard for a signal frame to fit between them is no handler's. */
    if (origin == ORIGIN_UNKNOWN &&
        this_thread.guard.frame - (uintptr_t)frame >= SMALLEST_SIGNAL_FRAME)
        process_block_lose_to_handler(shim.block);
    return origin == ORIGIN_GUARD || origin == ORIGIN_UNKNOWN;
}
