#include "preload/loader/islands.h"

#include <string.h>

const uintptr_t island_reach = 1 << 30;

/* The moved code may push a return address that no call did, which a shadow stack forbids. */
bool islands_are_allowed(void) {
    uint64_t shadow_stack = 0;
    __asm__ volatile("rdsspq %0" : "+r"(shadow_stack)); /* it does nothing where there is none */
    return !shadow_stack;
}

static bool add_to_distance(uint8_t *at, int64_t change) {
    int32_t distance;
    memcpy(&distance, at, sizeof distance);
    bool overflows = __builtin_add_overflow(distance, change, &distance);
    memcpy(at, &distance, sizeof distance);
    return !overflows;
}

bool island_link(struct island *island, const struct patch *planned, const uint8_t *at,
                 uint8_t jump[PATCH_JUMP_BYTES]) {
    static const uint8_t jump_to_hook[] = {0xff, 0x25, 2, 0, 0, 0}; /* jmp *2(%rip) */
    static const uint8_t jump_to_next[PATCH_JUMP_BYTES] = {0xe9};
    memcpy(island->jump, jump_to_hook, sizeof jump_to_hook);
    memcpy(jump, jump_to_next, sizeof jump_to_next);
    bool ok = add_to_distance(jump + 1, island->jump - at - PATCH_JUMP_BYTES);
    for (uint64_t left = planned->relative; left; left &= left - 1)
        ok &= add_to_distance(island->code + __builtin_ctzll(left), at - island->code);
    return ok;
}
