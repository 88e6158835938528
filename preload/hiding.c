#include "preload/hiding.h"

#include "preload/real.h"
#include "preload/walker.h"

#ifdef WALKER_EXISTS
enum { SMALLEST_SIGNAL_FRAME = 1024 };

static enum origin find_origin(const uintptr_t *frame) {
    return walker_find_origin(frame, this_thread.hider);
}
#else
enum { SMALLEST_SIGNAL_FRAME = 4096 };

/* Only the shim's own frames can be trusted to form a chain, so the hook's caller must do. */
static enum origin find_origin(const uintptr_t *frame) {
    while (code_range_holds(real_facts.own, (void *)frame[1]) &&
           frame[0] < this_thread.hider.frame && frame[0] > (uintptr_t)frame)
        frame = (const uintptr_t *)frame[0];
    void *caller = (void *)frame[1];
    return unwind_is_libunwind(caller) || code_range_holds(real_facts.loader, caller)
               ? ORIGIN_HIDER
               : ORIGIN_UNKNOWN;
}
#endif

NOINLINE bool hiding_judge_call(void) {
    if (shim.phase != SHIM_TRACING)
        return true;
    const uintptr_t *frame = __builtin_frame_address(0);
    enum origin origin = find_origin(frame);
    if (origin == ORIGIN_THREAD) /* a handler left the hider by longjmp */
        this_thread.hider.frame = 0;
    if (origin == ORIGIN_UNKNOWN &&
        this_thread.hider.frame - (uintptr_t)frame >= SMALLEST_SIGNAL_FRAME)
        process_block_lose_to_handler(shim.block);
    return origin == ORIGIN_HIDER || origin == ORIGIN_UNKNOWN;
}
