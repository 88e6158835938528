/* step_parts.h: what every processor's steps are made of. See steps.h. */
#pragma once
#include "preload/unwind/stack_bounds.h"
#include "preload/unwind/stack_cache.h"

enum { CHECKS_PER_FRAME = 3, LOWEST_CODE = 1 << 16, LARGEST_FRAME = 1 << 30 };

struct registers {
    uintptr_t pc, sp, bp;
};

static INLINE uintptr_t load(uintptr_t address) {
    return *(const uintptr_t *)address;
}

static INLINE bool is_in_frame(uintptr_t address, uintptr_t sp) {
    return address - sp < LARGEST_FRAME && address % 8 == 0;
}

static INLINE struct check *add_check(struct check *check, uintptr_t slot) {
    *check = (struct check){(const uintptr_t *)slot, load(slot)};
    return check + 1;
}
