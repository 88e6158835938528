/* stack_bounds.h: keeps an unwinder's reads to memory that is there, whatever the stack holds.
 *
 * A walk only goes upward, so it needs just one number: the end of what it knows that it may read.
 * On the thread's own stack that is the top, and no step may pass it. Nothing says where another
 * stack ends, such as a coroutine's, so there the kernel is asked about each further page. */
#pragma once
#include "protocol/compiler.h"

#include <stdbool.h>
#include <stdint.h>

/* For a walk that starts at `sp`, whose last word below is in use. */
uintptr_t stack_bounds_end(uintptr_t sp);
/* The new end, for a frame at `sp` that needs the bytes from `low` to `high`. They span at most two
 * pages. 0 if they are off its stack. */
COLD uintptr_t stack_bounds_extend(uintptr_t sp, uintptr_t low, uintptr_t high);

/* How many pages lie between the words below two stack pointers: 0 if they share one. */
uintptr_t stack_bounds_pages_between(uintptr_t inner_sp, uintptr_t outer_sp);

/* Whether that frame may read those bytes. `*end` may be 0 if nothing is known. */
static INLINE bool stack_bounds_admit(uintptr_t *end, uintptr_t sp, uintptr_t low, uintptr_t high) {
    if (UNLIKELY(high > *end))
        *end = stack_bounds_extend(sp, low, high);
    return high <= *end;
}
