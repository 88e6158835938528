#include "preload/loader/code_patches.h"

bool code_patches_prepare(struct code_patches *patches, const struct patch_plan *plan,
                          uintptr_t bias) {
    (void)patches, (void)plan, (void)bias;
    return false;
}

bool code_patches_write(const struct code_patches *patches, bool are_jumps) {
    (void)patches, (void)are_jumps;
    return false;
}

void code_patches_release(struct code_patches *patches) {
    (void)patches;
}

struct patch_census code_patches_census(const struct code_patches *patches) {
    return (struct patch_census){.strangers = patches->count};
}
