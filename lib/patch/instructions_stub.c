#include "patch/instructions.h"

bool instructions_next_branch(struct branch_walk *walk) {
    (void)walk;
    return false;
}

bool instructions_move(const uint8_t *code, size_t size, size_t room, uint64_t address,
                       struct patch *patch) {
    (void)code, (void)size, (void)room, (void)address, (void)patch;
    return false;
}
