/* A stripped module has no name for a function's cold part. But that has an unwind entry of its
 * own, and is where the function's conditional jumps lead when they leave it. */
#include "preload/libc/libc.h"
#include "preload/unwind/cfi.h"
#include "preload/unwind/walker.h"

/* With a 32-bit distance, its first bytes are 0f 80 to 0f 8f. */
static bool is_conditional_jump(const uint8_t *at) {
    return at[0] == 0x0f && at[1] >> 4 == 8;
}

enum { JUMP_BYTES = 6, CANDIDATES = 16 };
enum { VOTES = 8 }; /* bytes may only look like a jump, so several must agree */

struct candidate {
    struct code_range part;
    unsigned votes;
};

/* The one that has `target`, which may be new; or NULL. */
static struct candidate *candidate_at(struct candidate candidates[CANDIDATES],
                                      const struct loaded_object *module, uintptr_t target) {
    struct candidate *weakest = candidates;
    for (struct candidate *each = candidates; each < candidates + CANDIDATES; each++) {
        if (code_range_holds(each->part, (void *)target))
            return each;
        if (each->votes < weakest->votes)
            weakest = each;
    }
    struct cfi_frame found;
    if (!cfi_find(&module->tables, target, (struct cfi_columns){COLUMN_BP, COLUMN_RETURN}, &found))
        return NULL;
    *weakest = (struct candidate){.part = {found.function_start, found.function_bytes}};
    return weakest;
}

void walker_find_cold_parts(struct code_range function, struct code_range *parts, size_t count) {
    struct loaded_object module;
    struct candidate candidates[CANDIDATES] = {0};
    const uint8_t *at = (const uint8_t *)function.start;
    if (!libc_find_object(at, &module))
        return;
    for (const uint8_t *last = at + function.bytes - JUMP_BYTES; at <= last && count; at++) {
        if (!is_conditional_jump(at))
            continue;
        int32_t distance;
        memcpy(&distance, at + 2, sizeof distance);
        uintptr_t target = (uintptr_t)at + JUMP_BYTES + (uintptr_t)(intptr_t)distance;
        if (code_range_holds(function, (void *)target))
            continue;
        struct candidate *candidate = candidate_at(candidates, &module, target);
        if (candidate && ++candidate->votes == VOTES) {
            *parts++ = candidate->part;
            count--;
        }
    }
}
