/* A jump replaces one instruction, which is copied. A branch becomes jumps that reach far enough:
 *
 *     cbz x0, done    ->    cbz x0, 1f;  b (the second instruction);  1: b done
 *
 * Invariant: no return address ever points into the copy, and no branch of the function leads back
 * to its first instruction, where it would count as a call. */
#include "patch/instructions.h"

#include "protocol/instructions_aarch64.h"

#include <string.h>

enum { INSTRUCTION_BYTES = 4 };

static uint32_t instruction_at(const uint8_t *code) {
    uint32_t instruction;
    memcpy(&instruction, code, sizeof instruction);
    return instruction;
}

bool instructions_next_branch(struct branch_walk *walk) {
    while (walk->at + INSTRUCTION_BYTES <= walk->size) {
        size_t at = walk->at;
        uint32_t instruction = instruction_at(walk->code + at);
        walk->at += INSTRUCTION_BYTES;
        if (is_jump(instruction) || is_call(instruction)) {
            walk->target = walk->start + at + (uint64_t)jump_distance(instruction);
            return true;
        }
    }
    return false;
}

static bool loops_to_start(const uint8_t *code, size_t size) {
    for (size_t at = INSTRUCTION_BYTES; at + INSTRUCTION_BYTES <= size; at += INSTRUCTION_BYTES)
        if (branch_distance(instruction_at(code + at)) == -(int64_t)at)
            return true;
    return false;
}

static bool can_be_moved(uint32_t instruction) {
    bool is_adr = (instruction & 0x9f000000) == 0x10000000;
    bool loads_literal = (instruction & 0x3b000000) == 0x18000000;
    bool traps = (instruction & 0xff000000) == 0xd4000000;
    return !is_adr && !loads_literal && !is_indirect_call(instruction) && !traps &&
           !is_call(instruction);
}

static void put(struct patch *patch, size_t at, uint32_t instruction, bool is_relative) {
    memcpy(patch->code + at, &instruction, sizeof instruction);
    patch->relative |= (uint64_t)is_relative << at;
}

/* `target` is from the start of the function. */
static bool put_jump(struct patch *patch, size_t at, int64_t target) {
    uint32_t jump;
    bool reaches = make_jump(&jump, target - (int64_t)at);
    put(patch, at, jump, true);
    return reaches;
}

bool instructions_move(const uint8_t *code, size_t size, size_t room, uint64_t address,
                       struct patch *patch) {
    enum { SECOND = INSTRUCTION_BYTES, THIRD = 2 * INSTRUCTION_BYTES };
    if (size > room || size < INSTRUCTION_BYTES || address % INSTRUCTION_BYTES)
        return false;
    uint32_t first = instruction_at(code);
    if (!can_be_moved(first) || loops_to_start(code, size))
        return false;
    *patch = (struct patch){.address = address};
    memcpy(patch->original, code, sizeof patch->original);
    if (is_jump(first))
        return put_jump(patch, 0, jump_distance(first));
    unsigned bits = conditional_bits(first);
    if (!bits) {
        put(patch, 0, first, is_adrp(first));
        return put_jump(patch, SECOND, SECOND);
    }
    uint32_t field = ((1U << bits) - 1) << CONDITION_FIELD;
    put(patch, 0, (first & ~field) | THIRD / INSTRUCTION_BYTES << CONDITION_FIELD, false);
    return put_jump(patch, SECOND, SECOND) && put_jump(patch, THIRD, branch_distance(first));
}
