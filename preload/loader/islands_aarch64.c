/* A patched page is no longer guarded by BTI, as mprotect is not told to keep that. So the jump may
 * take the place of the function's landing pad. */
#include "preload/loader/islands.h"

#include "protocol/instructions_aarch64.h"

#include <string.h>

const uintptr_t island_reach = 96 << 20;

bool islands_are_allowed(void) {
    return true;
}

/* Fits an instruction that was written for `from` to `to`. */
static bool relocate(uint8_t *to, const uint8_t *from) {
    uint32_t instruction;
    memcpy(&instruction, to, sizeof instruction);
    bool fits;
    if (is_adrp(instruction)) {
        int64_t pages = (int64_t)((uintptr_t)from >> ADRP_PAGE_BITS) -
                        (int64_t)((uintptr_t)to >> ADRP_PAGE_BITS);
        fits = set_adrp_pages(&instruction, adrp_pages(instruction) + pages);
    } else {
        fits = make_jump(&instruction, jump_distance(instruction) + (from - to));
    }
    memcpy(to, &instruction, sizeof instruction);
    return fits;
}

bool island_link(struct island *island, const struct patch *planned, const uint8_t *at,
                 uint8_t jump[PATCH_JUMP_BYTES]) {
    static const uint32_t jump_to_hook[] = {0x58000050, 0xd61f0200}; /* ldr x16, hook; br x16 */
    memcpy(island->jump, jump_to_hook, sizeof jump_to_hook);
    uint32_t instruction;
    bool ok = make_jump(&instruction, island->jump - at);
    memcpy(jump, &instruction, sizeof instruction);
    for (uint64_t left = planned->relative; left; left &= left - 1)
        ok &= relocate(island->code + __builtin_ctzll(left), at + __builtin_ctzll(left));
    return ok;
}
