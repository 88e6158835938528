/* any_api.h: hooks with no names, for any function that protocol/allocator_api.h describes. They
 * serve the allocators that are linked in, and what a shared one has beyond the standard functions.
 */
#pragma once
#include "preload/shim.h"
#include "protocol/allocator_api.h"

/* A new hook that calls `original`; NULL if none is left. The caller holds the lock of
 * allocators.h. */
void *hooks_for_api(struct api api, void *original);
/* Frees the hooks that call into that range, which no thread can be running. The caller holds the
 * lock of allocators.h. */
void hooks_release(struct code_range originals);

/* Whether this thread is inside a function that was called through such a hook. */
static inline bool hooks_are_in_allocator(void) {
    return this_thread.in_allocator.frame;
}
