/* Whole instructions are copied until they cover the jump that replaces them. Those that depend on
 * their own address are rewritten with 32-bit distances, which the shim can then adjust:
 *
 *     je +9            ->   je (32 bits)
 *     call f           ->   lea r11, [the next instruction]; push r11; jmp f
 *     call [slot]      ->   the same, with jmp [slot]
 *
 * Invariant: no return address ever points into the copy, so stacks unwind and exceptions pass as
 * they did; and no branch leads into the middle of the jump. */
#include "patch/instructions.h"

#include <capstone/capstone.h>
#include <string.h>

enum {
    CALL = 0xe8,
    JUMP = 0xe9,
    SHORT_JUMP = 0xeb,
    ESCAPE = 0x0f,
    LONG_IF = 0x80,
    SHORT_IF = 0x70,
    CONDITION_MASK = 0x0f, /* in the opcode of a conditional jump */
};
enum { DISTANCE_BYTES = 4, BRANCH_BYTES = 1 + DISTANCE_BYTES };

bool instructions_next_branch(struct branch_walk *walk) {
    for (const uint8_t *code = walk->code; walk->at + BRANCH_BYTES <= walk->size;) {
        size_t at = walk->at++;
        bool is_long_if = (code[at] & ~CONDITION_MASK) == LONG_IF && at && code[at - 1] == ESCAPE;
        if (code[at] != CALL && code[at] != JUMP && !is_long_if)
            continue;
        int32_t distance;
        memcpy(&distance, code + at + 1, sizeof distance);
        walk->target = walk->start + at + BRANCH_BYTES + (uint64_t)(int64_t)distance;
        return true;
    }
    return false;
}

struct mover {
    struct patch *patch;
    size_t used;
    bool has_left; /* the copy never goes on in the function */
};

static void put(struct mover *mover, const void *bytes, size_t count) {
    memcpy(mover->patch->code + mover->used, bytes, count);
    mover->used += count;
}

/* Makes the distance at `at`, in the instruction that was just put, lead to `target`. */
static void aim(struct mover *mover, size_t at, uint64_t target) {
    int32_t distance = (int32_t)(target - mover->patch->address - mover->used);
    memcpy(mover->patch->code + at, &distance, sizeof distance);
    mover->patch->relative |= 1ULL << at;
}

static void put_aimed(struct mover *mover, const void *opcode, size_t count, uint64_t target) {
    put(mover, opcode, count);
    mover->used += DISTANCE_BYTES;
    aim(mover, mover->used - DISTANCE_BYTES, target);
}

static bool is_relative_branch(csh decoder, const cs_insn *instruction) {
    const cs_x86 *parts = &instruction->detail->x86;
    return parts->op_count == 1 && parts->operands[0].type == X86_OP_IMM &&
           (cs_insn_group(decoder, instruction, CS_GRP_JUMP) ||
            cs_insn_group(decoder, instruction, CS_GRP_CALL) ||
            cs_insn_group(decoder, instruction, CS_GRP_BRANCH_RELATIVE));
}

/* Does half of what that call does. r11 is free at any call. */
static void push_return_address(struct mover *mover, const cs_insn *call) {
    put_aimed(mover, "\x4c\x8d\x1d", 3, call->address + call->size); /* lea r11, [...] */
    put(mover, "\x41\x53", 2);                                       /* push r11 */
}

/* As -fno-plt makes them, through the global offset table. */
static bool move_indirect_call(struct mover *mover, const cs_insn *call) {
    const cs_x86_op *operand = call->detail->x86.operands;
    if (call->id != X86_INS_CALL || operand->type != X86_OP_MEM ||
        operand->mem.base != X86_REG_RIP || operand->mem.segment != X86_REG_INVALID)
        return false;
    push_return_address(mover, call);
    uint64_t slot = call->address + call->size + (uint64_t)operand->mem.disp;
    put_aimed(mover, "\xff\x25", 2, slot); /* jmp [slot] */
    mover->has_left = true;
    return true;
}

static bool move_branch(struct mover *mover, const cs_insn *instruction) {
    const cs_x86 *parts = &instruction->detail->x86;
    uint64_t target = (uint64_t)parts->operands[0].imm;
    uint8_t first = parts->opcode[0];
    if (first == CALL)
        push_return_address(mover, instruction);
    mover->has_left = first == CALL || first == JUMP || first == SHORT_JUMP;
    if (mover->has_left)
        put_aimed(mover, &(uint8_t){JUMP}, 1, target);
    else if ((first & ~CONDITION_MASK) == SHORT_IF || first == ESCAPE)
        put_aimed(mover,
                  (uint8_t[]){ESCAPE, LONG_IF | (parts->opcode[first == ESCAPE] & CONDITION_MASK)},
                  2, target);
    else
        return false; /* loop and jrcxz have no long form */
    return true;
}

static bool move_one(struct mover *mover, csh decoder, const cs_insn *instruction) {
    const cs_x86 *parts = &instruction->detail->x86;
    if (is_relative_branch(decoder, instruction))
        return move_branch(mover, instruction);
    if (cs_insn_group(decoder, instruction, CS_GRP_CALL))
        return move_indirect_call(mover, instruction);
    if (cs_insn_group(decoder, instruction, CS_GRP_INT))
        return false;
    size_t start = mover->used;
    put(mover, instruction->bytes, instruction->size);
    mover->has_left = instruction->id == X86_INS_JMP || instruction->id == X86_INS_RET;
    for (const cs_x86_op *operand = parts->operands; operand < parts->operands + parts->op_count;
         operand++) {
        if (operand->type != X86_OP_MEM || operand->mem.base != X86_REG_RIP)
            continue;
        size_t at = parts->encoding.modrm_offset + 1U;
        if (at + DISTANCE_BYTES > instruction->size ||
            memcmp(instruction->bytes + at, &(int32_t){(int32_t)operand->mem.disp},
                   DISTANCE_BYTES) != 0)
            return false;
        aim(mover, start + at,
            instruction->address + instruction->size + (uint64_t)operand->mem.disp);
    }
    return true;
}

/* A short jump reaches only this far, and long ones are the caller's to find. */
static bool is_free_of_short_jumps(csh decoder, cs_insn *instruction, const uint8_t *code,
                                   size_t size, uint64_t start) {
    enum { REACH_BYTES = 136 };
    for (uint64_t address = start; size && address - start < REACH_BYTES;)
        if (!cs_disasm_iter(decoder, &code, &size, &address, instruction) ||
            (is_relative_branch(decoder, instruction) &&
             (uint64_t)instruction->detail->x86.operands[0].imm - start < PATCH_JUMP_BYTES))
            return false;
    return true;
}

bool instructions_move(const uint8_t *code, size_t size, size_t room, uint64_t address,
                       struct patch *patch) {
    /* endbr64, which must stay first. */
    static const uint8_t landing_pad[] = {0xf3, 0x0f, 0x1e, 0xfa};
    size_t kept = 0;
    if (size > sizeof landing_pad && !memcmp(code, landing_pad, sizeof landing_pad))
        kept = sizeof landing_pad;
    csh decoder;
    if (size > room || room < kept + PATCH_JUMP_BYTES || cs_open(CS_ARCH_X86, CS_MODE_64, &decoder))
        return false;
    code += kept;
    size -= kept;
    address += kept;
    *patch = (struct patch){.address = address};
    memcpy(patch->original, code, sizeof patch->original);
    cs_option(decoder, CS_OPT_DETAIL, CS_OPT_ON);
    cs_insn *instruction = cs_malloc(decoder);
    struct mover mover = {.patch = patch};
    bool ok = is_free_of_short_jumps(decoder, instruction, code, size, address);
    while (ok && !mover.has_left && address < patch->address + PATCH_JUMP_BYTES)
        ok = cs_disasm_iter(decoder, &code, &size, &address, instruction) &&
             move_one(&mover, decoder, instruction);
    if (ok && !mover.has_left)
        put_aimed(&mover, &(uint8_t){JUMP}, 1, address);
    cs_free(instruction, 1);
    cs_close(&decoder);
    /* What follows an early return may be reached through a table of jumps. */
    return ok && (!size || address >= patch->address + PATCH_JUMP_BYTES);
}
