/* code_range.h: the addresses of a module or a function. Empty when zeroed. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

struct code_range {
    uintptr_t start, bytes;
};

static inline bool code_range_holds(struct code_range range, const void *address) {
    return (uintptr_t)address - range.start < range.bytes;
}
