/* Chooses between the walker and the reference unwinder, or has the one check the other. */
#include "preload/unwind/unwind.h"
#include "preload/hooks/real.h"
#include "preload/record/recorder.h"
#include "preload/unwind/reference.h"
#include "preload/unwind/reference_steps.h"
#include "preload/unwind/rules.h"
#include "preload/unwind/walker.h"

uint32_t (*unwind_stack)(struct recorder *recorder, const uintptr_t *hook_frame);

uint32_t unwind_depth(void) {
    enum { SHALLOWEST_EXTENDED = 64, DEEPEST_EXTENDED = 1024, EXTENSION_FACTOR = 4 };
    uint32_t depth = shim.settings.depth;
    if (depth < SHALLOWEST_EXTENDED || depth > DEEPEST_EXTENDED)
        return depth;
    return EXTENSION_FACTOR * depth;
}

/* A signal handler that allocates may have interrupted libunwind itself. And libunwind allocates,
 * which an allocator that is not hooked could not bear under its own lock. It takes the loader's
 * lock too, which another thread may have had at a fork. And it believes a damaged stack. */
static bool may_call_libunwind(const uintptr_t *hook_frame) {
    return !this_thread.guard.frame && !real_facts.overriding_module && !shim.forked_from_threads &&
           reference_steps_have_room(hook_frame) &&
           !walker_meets_damage(hook_frame, reference_capacity());
}

static uint32_t libunwind_stack(struct recorder *recorder, const uintptr_t *hook_frame) {
    if (may_call_libunwind(hook_frame))
        return reference_stack(recorder, hook_frame);
    return walker_stack(recorder, hook_frame);
}

static uint32_t verified_stack(struct recorder *recorder, const uintptr_t *hook_frame) {
    if (recorder->ids.next >= recorder->ids.roomy_below)
        stack_ids_make_room(recorder); /* now, so that both ids are of one numbering */
    uint32_t cached = stack_cache_find(&recorder->stack_cache, hook_frame);
    uint32_t id = walker_stack(recorder, hook_frame);
    if (!may_call_libunwind(hook_frame))
        return id;
    struct reference_trace trace = reference_trace(recorder, hook_frame);
    shim.block->verified_stacks++;
    if (!walker_agrees_with(recorder->unwind.walker, trace.pcs, trace.count) ||
        (cached != CACHE_MISS && cached != id))
        shim.block->disagreements++;
    return id;
}

uint32_t unwind_stack_of_mapping(struct recorder *recorder, const uintptr_t *hook_frame) {
    uint32_t id = stack_cache_find(&recorder->stack_cache, hook_frame);
    if (id != CACHE_MISS && !shim.add_interpreted_frames)
        return id;
    return recorder_stack_by(walker_stack, recorder, hook_frame, id);
}

bool unwind_start(void) {
    enum unwinder chosen = shim.settings.unwinder;
    shim.skips_stack_cache = chosen == UNWIND_VERIFY;
    if (chosen == UNWIND_FAST)
        unwind_stack = walker_stack;
    else if (chosen == UNWIND_VERIFY)
        unwind_stack = verified_stack;
    else
        unwind_stack = libunwind_stack;
    rules_start();
    if (chosen == UNWIND_FAST)
        return true;
    return reference_load();
}

size_t unwind_state_bytes(void) {
    return reference_capacity() * sizeof(void *) + walker_bytes();
}

void unwind_state_init(struct unwind_state *state, void *memory) {
    state->pcs = memory;
    state->pc_capacity = reference_capacity();
    state->walker = walker_init(state->pcs + state->pc_capacity);
}

void unwind_state_forget(struct unwind_state *state) {
    walker_forget(state->walker);
}

void unwind_forget_rules(void) {
    rules_forget();
    reference_forget_rules();
}
