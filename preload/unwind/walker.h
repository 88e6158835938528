/* walker.h: the fast unwinder. walker.c has the algorithm, and steps.h what it needs from a
 * processor. */
#pragma once
#include "preload/shim.h"
#include "preload/unwind/unwind.h"
#include "protocol/records.h"

/* One recorder's walker lives in this many zeroed bytes. */
size_t walker_bytes(void);
struct walker *walker_init(void *memory);
/* After the recorder's stack ids were voided. */
void walker_forget(struct walker *walker);

/* As unwind_stack. It may also enter the stack in the recorder's stack cache. */
uint32_t walker_stack(struct recorder *recorder, const uintptr_t *hook_frame);

/* Whether the unwind tables lead off the stack, or into frames that cannot be trusted. */
bool walker_meets_damage(const uintptr_t *hook_frame, size_t depth);

/* Compares the stack just taken with `pcs`, innermost first, as far as the walker got. */
bool walker_agrees_with(const struct walker *walker, void *const *pcs, size_t count);

/* What a hook's stack reaches first, going outward. See reentry.h. */
enum origin {
    ORIGIN_GUARD,   /* the function that holds the guard */
    ORIGIN_HANDLER, /* a signal frame */
    ORIGIN_THREAD,  /* its own end */
    ORIGIN_UNKNOWN,
};
/* Needs no recorder. `frame` is the caller's HOOK_FRAME. */
enum origin walker_find_origin(const uintptr_t *frame, struct reentry_guard guard);

/* Finds up to `count` parts that were moved out of a large function as seldom run. A compiler makes
 * one, and BOLT two. It leaves the rest of `parts` as it is. */
void walker_find_cold_parts(struct code_range function, struct code_range *parts, size_t count);

/* The state of whoever called `function`, which is among this thread's innermost frames. False,
 * with nothing changed, if it is not found. */
bool walker_find_caller_of(const void *function, struct caller_state *caller);
