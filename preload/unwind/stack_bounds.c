#include "preload/unwind/stack_bounds.h"

#include "preload/libc/libc.h"
#include "preload/probes.h"

enum { SMALLEST_PAGE_BYTES = 4096 };

static uintptr_t page_of(uintptr_t address) {
    return address & -(uintptr_t)SMALLEST_PAGE_BYTES;
}

uintptr_t stack_bounds_end(uintptr_t sp) {
    uintptr_t top = libc_stack_top(sp - 1);
    return top ? top : page_of(sp - 1) + SMALLEST_PAGE_BYTES;
}

uintptr_t stack_bounds_extend(uintptr_t sp, uintptr_t low, uintptr_t high) {
    uintptr_t top = libc_stack_top(sp - 1);
    if (top && high > top)
        return 0;
    if (!probe_is_readable(high - 1))
        return 0;
    if (page_of(low) != page_of(high - 1) && !probe_is_readable(low))
        return 0;
    return stack_bounds_end(high);
}

uintptr_t stack_bounds_pages_between(uintptr_t inner_sp, uintptr_t outer_sp) {
    return (page_of(outer_sp - 1) - page_of(inner_sp - 1)) / SMALLEST_PAGE_BYTES;
}
