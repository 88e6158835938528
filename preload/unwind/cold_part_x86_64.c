/* A stripped module has no name for a function's cold part. But that has an unwind entry of its
 * own, and is where the function's conditional jumps lead when they leave it. */
#include "preload/loader/glibc.h"
#include "preload/unwind/cfi.h"
#include "preload/unwind/columns_x86_64.h"
#include "preload/unwind/walker.h"

/* With a 32-bit distance, its first bytes are 0f 80 to 0f 8f. */
static bool is_conditional_jump(const uint8_t *at) {
    return at[0] == 0x0f && at[1] >> 4 == 8;
}

struct code_range walker_find_cold_part(struct code_range function) {
    /* Bytes may only look like a jump, so several in a row must agree. */
    enum { JUMP_BYTES = 6, VOTES = 4 };
    struct loaded_object module;
    struct code_range part = {0};
    const uint8_t *at = (const uint8_t *)function.start;
    const uint8_t *last = at + function.bytes - JUMP_BYTES;
    unsigned votes = 0;
    if (!glibc_find_object(at, &module))
        return part;
    for (; at <= last && votes < VOTES; at++) {
        if (!is_conditional_jump(at))
            continue;
        int32_t distance;
        memcpy(&distance, at + 2, sizeof distance);
        uintptr_t target = (uintptr_t)at + JUMP_BYTES + (uintptr_t)(intptr_t)distance;
        struct cfi_frame found;
        if (target - function.start < function.bytes ||
            !cfi_find(module.eh_frame_hdr, target, (struct cfi_columns){COLUMN_BP, COLUMN_RETURN},
                      &found))
            continue;
        if (found.function_start != part.start)
            votes = 0;
        votes++;
        part = (struct code_range){found.function_start, found.function_bytes};
    }
    return votes == VOTES ? part : (struct code_range){0};
}
