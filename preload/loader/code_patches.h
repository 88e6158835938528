/* code_patches.h: carries out a plan's patches. It is the contract for the part of that which
 * depends on the processor. */
#pragma once
#include "protocol/patch_plan.h"

#include <stdbool.h>

struct code_patches {
    uint32_t count;
    struct code_patch {
        uint8_t *at;
        uint8_t bytes[2][PATCH_JUMP_BYTES]; /* the original, and the jump */
    } items[PATCH_LIMIT];
};

/* Makes the hooks and the moved code, which stay for good, and changes nothing yet. False if that
 * cannot be done, or the module's code is not what its file has. */
bool code_patches_prepare(struct code_patches *patches, const struct patch_plan *plan,
                          uintptr_t bias);
/* Writes all the jumps, or all the original bytes; or else nothing. No other thread may be running
 * those functions. It takes no lock. */
bool code_patches_write(const struct code_patches *patches, bool are_jumps);
