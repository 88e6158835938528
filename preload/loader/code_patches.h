/* code_patches.h: carries out a plan's patches. islands.h has what depends on the processor.
 *
 * The module may have been unloaded, and its place reused, with no word to us. So every call looks
 * at what is there now. No module may be unloaded during one. */
#pragma once
#include "preload/code_range.h"
#include "protocol/patch_plan.h"

#include <stdbool.h>

/* Empty when zeroed. */
struct code_patches {
    struct code_range islands;
    uint32_t count;
    struct code_patch {
        uint8_t *at;
        uint8_t bytes[2][PATCH_JUMP_BYTES]; /* the original, and the jump */
    } items[PATCH_LIMIT];
};

/* Makes the hooks and the moved code, and changes nothing yet. False, with nothing to release, if
 * that cannot be done, or the module's code is not what its file has. */
bool code_patches_prepare(struct code_patches *patches, const struct patch_plan *plan,
                          uintptr_t bias);
/* Frees the hooks and the moved code, once their module is gone. */
void code_patches_release(struct code_patches *patches);

/* How many of the places hold a jump of ours, and how many neither that nor the original code. */
struct patch_census {
    uint32_t jumps, strangers;
};
struct patch_census code_patches_census(const struct code_patches *patches);

/* Writes all the jumps, or all the original bytes; or else nothing. No other thread may be running
 * those functions. It takes no lock. */
bool code_patches_write(const struct code_patches *patches, bool are_jumps);
