/* At a call, rsp is a multiple of 16, so a true return finds it 8 further on. A course that has run
 * into another function does not, or else saves rbp anew. */
#include "epilogues/courses.h"

#include "epilogues/decoder_x86_64.h"

enum { RSP = 4, RBP = 5, WORD = 8, CALL_ALIGNMENT = 16 };
enum {
    PUSH = 0x50,
    POP = 0x58,
    PUSH_NUMBER = 0x68,
    PUSH_BYTE = 0x6a,
    SHORT_IF = 0x70,
    WITH_NUMBER = 0x81,
    WITH_BYTE = 0x83,
    STORE = 0x89,
    LOAD = 0x8b,
    LEA = 0x8d,
    RET = 0xc3,
    LEAVE = 0xc9,
    INT3 = 0xcc,
    CALL = 0xe8,
    JUMP = 0xe9,
    SHORT_JUMP = 0xeb,
    HLT = 0xf4,
    INDIRECT = 0xff,
    UD2 = TWO_BYTES | 0x0b,
    LONG_IF = TWO_BYTES | 0x80,
    ADD_REGISTER = 0x01,
    SUB_REGISTER = 0x29,
};
/* Where `reg` is a part of the opcode. */
enum { ADD = 0, SUB = 5, CMP = 7, INDIRECT_CALL = 2, INDIRECT_JUMP = 4, INDIRECT_PUSH = 6 };

bool epilogue_follows_call(const uint8_t *end, size_t room) {
    enum { LONGEST_CALL = 7 };
    for (size_t bytes = 2; bytes <= LONGEST_CALL && bytes <= room; bytes++) {
        struct instruction it = instruction_decode(end - bytes, bytes);
        if (it.bytes == bytes &&
            (it.opcode == CALL || (it.opcode == INDIRECT && it.reg == INDIRECT_CALL)))
            return true;
    }
    return false;
}

static void pop(struct course *course, unsigned reg) {
    if (reg == RBP)
        course->bp_slot = course->sp;
    course->sp += WORD;
}

static bool may_return(const struct course *course) {
    bool is_aligned = course->sp % CALL_ALIGNMENT == WORD;
    return course->sp >= 0 && (is_aligned || (!course->was_in_call && course->base == BASE_SP));
}

static enum turn leave_function(struct course *course) {
    if (!may_return(course))
        return TURN_ENDS;
    course->return_slot = course->sp;
    course->sp += WORD;
    return TURN_RETURNS;
}

static void follow_arithmetic(struct course *course, const struct instruction *it) {
    enum { LARGEST = 1 << 24 };
    bool is_small = it->immediate < LARGEST && it->immediate > -LARGEST;
    if (it->reg == ADD && is_small)
        course->sp += it->immediate;
    else if (it->reg == SUB && is_small)
        course->sp -= it->immediate;
    else if (it->reg != CMP)
        course->base = BASE_LOST;
}

static void follow_move_to_sp(struct course *course, const struct instruction *it) {
    enum { LARGEST = 1 << 24 };
    uint8_t source = it->opcode == STORE ? it->reg : it->operand;
    bool is_plain = it->opcode == LEA ? !it->has_index : !it->is_of_memory;
    if (is_plain && source == RBP && it->displacement < LARGEST && it->displacement > -LARGEST)
        course_set_sp_from_bp(course, it->displacement);
    else
        course->base = BASE_LOST;
}

static void follow_data(struct course *course, const struct instruction *it) {
    bool writes_sp = it->has_modrm && !it->is_of_memory && it->operand == RSP;
    if ((it->opcode == WITH_NUMBER || it->opcode == WITH_BYTE) && writes_sp) {
        follow_arithmetic(course, it);
    } else if ((it->opcode == STORE && writes_sp) ||
               ((it->opcode == LOAD || it->opcode == LEA) && it->reg == RSP)) {
        follow_move_to_sp(course, it);
    } else if ((it->opcode == ADD_REGISTER || it->opcode == SUB_REGISTER) && writes_sp) {
        course->base = BASE_LOST;
    } else if ((it->opcode & ~7U) == POP) {
        pop(course, it->reg);
    } else if (it->opcode == LEAVE) {
        course_set_sp_from_bp(course, 0);
        pop(course, RBP);
    } else if ((it->opcode & ~7U) == PUSH || it->opcode == PUSH_NUMBER || it->opcode == PUSH_BYTE ||
               (it->opcode == INDIRECT && it->reg == INDIRECT_PUSH)) {
        course->sp -= WORD;
    }
}

enum turn course_follow(struct course *course, const uint8_t *code, size_t size, int64_t *target) {
    struct instruction it = instruction_decode(code + course->at, size - course->at);
    if (!it.bytes)
        return TURN_UNKNOWN;
    course->at += it.bytes;
    *target = (int64_t)course->at + it.immediate;
    bool is_jump = it.opcode == JUMP || it.opcode == SHORT_JUMP;
    bool is_indirect_jump = it.opcode == INDIRECT && it.reg == INDIRECT_JUMP;
    bool is_frame_down = course->was_in_call && course->base != BASE_LOST && may_return(course);
    if (it.opcode == RET || (is_indirect_jump && is_frame_down))
        return leave_function(course);
    if (is_indirect_jump)
        return TURN_UNKNOWN;
    if (is_jump)
        return TURN_JUMPS;
    if ((it.opcode & ~15U) == SHORT_IF || (it.opcode & ~15U) == LONG_IF)
        return TURN_BRANCHES;
    if (it.opcode == HLT || it.opcode == INT3 || it.opcode == UD2)
        return TURN_ENDS;
    if ((it.opcode & ~7U) == PUSH &&
        it.reg == RBP) /* another function begins, perhaps by a tail call */
        return is_frame_down ? leave_function(course) : TURN_ENDS;
    follow_data(course, &it);
    return TURN_GOES_ON;
}
