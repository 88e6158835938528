/* islands.h: all of carrying out a patch that depends on the processor. A jump does not reach far,
 * so each patch has an island near its module:
 *
 *     function:  jump to island        island:  jump to *hook        hook:  ... calls the moved
 * code
 *                ...  <--------------------------  the moved code */
#pragma once
#include "protocol/compiler.h"
#include "protocol/patch_plan.h"

#include <stdbool.h>

struct island {
    uint8_t jump[8];
    void *hook;
    uint8_t code[PATCH_CODE_BYTES];
};

/* How far an island may be from the first patch of its module. */
extern HIDDEN const uintptr_t island_reach;

bool islands_are_allowed(void);
/* Fills in the island's jump, and fits its code to its place. `jump` gets the bytes that belong at
 * `at`. False if something is out of reach. */
bool island_link(struct island *island, const struct patch *planned, const uint8_t *at,
                 uint8_t jump[PATCH_JUMP_BYTES]);
