/* walker.h for a processor with no walker of its own, which today means aarch64. */
#include "preload/hooks/real.h"
#include "preload/record/recorder.h"
#include "preload/unwind/reference.h"
#include "preload/unwind/walker.h"

const struct processor processor = {.instruction_alignment = 4, .smallest_signal_frame = 4096};

bool walker_start(void) {
    return reference_load();
}

void walker_forget_rules(void) {
}

size_t walker_bytes(void) {
    return 0;
}

struct walker *walker_init(void *memory) {
    return memory;
}

void walker_forget(struct walker *walker) {
    (void)walker;
}

uint32_t walker_stack(struct recorder *recorder, const uintptr_t *hook_frame) {
    if (!real_facts.overriding_module)
        return reference_stack(recorder, hook_frame);
    /* libunwind allocates, and the caller may be that allocator, holding its lock. */
    if (recorder->ids.next >= recorder->ids.roomy_below)
        stack_ids_make_room(recorder);
    return stack_ids_extend(recorder, &recorder->ids, STACK_BROKEN, hook_frame[1]);
}

bool walker_meets_damage(const uintptr_t *hook_frame) {
    (void)hook_frame;
    return false;
}

enum comparison walker_compare(const struct walker *walker, void *const *pcs, size_t count) {
    (void)walker, (void)pcs, (void)count;
    return STACKS_NOT_COMPARED;
}

/* Only the shim's own frames are sure to keep frame pointers, so this follows them to the hook's
 * caller, and judges by whose code that is. */
enum origin walker_find_origin(const uintptr_t *frame, struct reentry_guard guard) {
    while (code_range_holds(real_facts.own, (void *)frame[1]) && frame[0] < guard.frame &&
           frame[0] > (uintptr_t)frame)
        frame = (const uintptr_t *)frame[0];
    void *caller = (void *)frame[1];
    if (reference_holds(caller) || code_range_holds(real_facts.loader, caller))
        return ORIGIN_GUARD;
    return ORIGIN_UNKNOWN;
}

bool walker_find_caller_of(const void *function, struct caller_state *caller) {
    (void)function, (void)caller;
    return false;
}

void walker_find_cold_parts(struct code_range function, struct code_range *parts, size_t count) {
    (void)function, (void)parts,
        (void)count; /* gcc splits no function for aarch64 unless it is asked to */
}
