/* patch_plan.h: how the shim is to hook the allocators that are linked into one module. The
 * collector works it out. Addresses are without the module's load bias. */
#pragma once
#include "protocol/allocator_api.h"

#if defined(__x86_64__)
enum { PATCH_JUMP_BYTES = 5 };
#elif defined(__aarch64__)
enum { PATCH_JUMP_BYTES = 4 };
#endif

enum {
    PATCH_LIMIT = 192,
    PATCH_CODE_BYTES = 48,
    PATCH_RANGE_LIMIT = 512,
    LINKED_ALLOCATOR_LIMIT = 16, /* in one process at one time */
};

/* A jump to a hook replaces the first bytes of a function. */
struct patch {
    uint64_t address;
    struct api api;
    uint8_t original[PATCH_JUMP_BYTES];
    /* This does what those instructions did, and goes on in the function. It is written as if it
     * stood at `address`; `relative` has a bit for each byte at which a distance starts, or on
     * aarch64 an instruction that has one. */
    uint8_t code[PATCH_CODE_BYTES];
    uint64_t relative;
};

struct patch_plan {
    /* If not 0, this jemalloc has no patches, and is asked to report its calls instead. */
    uint64_t mallctl;
    uint32_t patch_count, range_count;
    struct patch patches[PATCH_LIMIT];
    struct patch_range {
        uint64_t start, end;
    } ranges[PATCH_RANGE_LIMIT]; /* of the allocator's code */
};
