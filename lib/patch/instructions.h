/* instructions.h: all of planning a patch that depends on the processor. */
#pragma once
#include "patch/functions.h"
#include "protocol/patch_plan.h"

/* False at the function's end. */
bool instructions_next_branch(struct branch_walk *walk);

/* Fills in all of a patch but its API, for the function at `address` whose code is `size` bytes and
 * then padding up to `room`. False unless its first instructions can be moved safely. */
bool instructions_move(const uint8_t *code, size_t size, size_t room, uint64_t address,
                       struct patch *patch);
