/* After a call, a function must load x30 before it can return. A course that has run into another
 * function returns without that, or else stores x30 first. */
#include "epilogues/courses.h"

#include "protocol/instructions_aarch64.h"

#include <string.h>

enum { INSTRUCTION_BYTES = 4, BP = 29, LINK = 30, SP = 31 };

static unsigned field(uint32_t instruction, unsigned lowest, unsigned bits) {
    return instruction >> lowest & ((1U << bits) - 1);
}

bool epilogue_follows_call(const uint8_t *end, size_t room) {
    uint32_t instruction;
    if (room < sizeof instruction || (uintptr_t)end % INSTRUCTION_BYTES)
        return false;
    memcpy(&instruction, end - sizeof instruction, sizeof instruction);
    return is_call(instruction) || is_indirect_call(instruction);
}

/* A load or a store of one or two registers, at the stack pointer. */
struct transfer {
    bool is_load, is_of_integers;
    unsigned registers[2], count;
    int32_t offset, change; /* of the address from sp; and of sp */
};

static struct transfer transfer_of(uint32_t instruction) {
    enum { AFTER = 1, BEFORE = 3 }; /* when sp changes */
    struct transfer it = {.is_load = field(instruction, 22, 1),
                          .is_of_integers = field(instruction, 31, 1) && !field(instruction, 26, 1),
                          .registers = {field(instruction, 0, 5), field(instruction, 10, 5)}};
    unsigned when = 0;
    if (field(instruction, 5, 5) != SP)
        return it;
    if ((instruction & 0x3a000000) == 0x28000000) { /* ldp, stp */
        unsigned scale = field(instruction, 26, 1) ? 4U << field(instruction, 30, 2)
                                                   : 4U << field(instruction, 31, 1);
        it.count = 2;
        it.offset = (int32_t)(signed_field(instruction, 15, 7) * scale);
        when = field(instruction, 23, 2);
    } else if ((instruction & 0x3b200000) == 0x38000000) { /* ldr, str, with a signed offset */
        it.count = 1;
        it.offset = (int32_t)signed_field(instruction, 12, 9);
        when = field(instruction, 10, 2);
    } else if ((instruction & 0xff800000) ==
               0xf9000000) { /* those of a word, with an unsigned one */
        it.count = 1;
        it.offset = (int32_t)field(instruction, 10, 12) * 8;
    }
    if (when == AFTER || when == BEFORE)
        it.change = it.offset;
    if (when == AFTER)
        it.offset = 0;
    return it;
}

static enum turn leave_function(const struct course *course) {
    bool has_link = course->return_slot != NO_SLOT || !course->was_in_call;
    return has_link && course->sp >= 0 ? TURN_RETURNS : TURN_ENDS;
}

static enum turn follow_transfer(struct course *course, struct transfer it) {
    for (unsigned i = 0; it.is_of_integers && i < it.count; i++) {
        int32_t slot = course->sp + it.offset + (int32_t)i * 8;
        if (it.registers[i] == LINK && !it.is_load)
            return TURN_ENDS;
        if (it.registers[i] == LINK)
            course->return_slot = slot;
        if (it.registers[i] == BP && it.is_load)
            course->bp_slot = slot;
    }
    course->sp += it.change;
    return TURN_GOES_ON;
}

static void follow_arithmetic(struct course *course, uint32_t instruction) {
    if ((instruction & 0xffe00000) == 0xd2800000) { /* mov, of a number */
        course->number = (uint16_t)field(instruction, 5, 16);
        course->number_register = (uint8_t)(field(instruction, 0, 5) + 1);
    } else if (field(instruction, 0, 5) + 1 == course->number_register) {
        course->number_register = 0;
    }
    if (field(instruction, 0, 5) != SP)
        return;
    bool adds_to_sp = (instruction & 0xffe0ffff) == 0x8b2063ff;
    if (adds_to_sp && field(instruction, 16, 5) + 1 == course->number_register)
        course->sp += course->number;
    else if ((instruction & 0xbfe00000) == 0x8b200000) /* add or sub, of a register */
        course->base = BASE_LOST;
    if ((instruction & 0xbf800000) != 0x91000000) /* those of a number */
        return;
    int32_t number = (int32_t)field(instruction, 10, 12) << 12 * field(instruction, 22, 1);
    if (field(instruction, 30, 1))
        number = -number;
    if (field(instruction, 5, 5) == SP)
        course->sp += number;
    else if (field(instruction, 5, 5) == BP)
        course_set_sp_from_bp(course, number);
    else
        course->base = BASE_LOST;
}

enum turn course_follow(struct course *course, const uint8_t *code, size_t size, int64_t *target) {
    uint32_t instruction;
    if (size - course->at < sizeof instruction)
        return TURN_UNKNOWN;
    memcpy(&instruction, code + course->at, sizeof instruction);
    *target = course->at + branch_distance(instruction);
    course->at += INSTRUCTION_BYTES;
    bool is_return = (instruction & 0xfffff000) == 0xd65f0000;
    bool is_indirect_jump = (instruction & 0xfffffc00) == 0xd61f0000;
    bool is_frame_down = course->return_slot != NO_SLOT && course->sp > course->return_slot;
    if (is_return || ((is_jump(instruction) || is_indirect_jump) && is_frame_down))
        return leave_function(course);
    if (is_indirect_jump)
        return TURN_UNKNOWN;
    if (is_jump(instruction))
        return TURN_JUMPS;
    if (conditional_bits(instruction))
        return TURN_BRANCHES;
    if ((instruction & 0xffe0001f) == 0xd4200000 || !field(instruction, 16, 16)) /* brk, udf */
        return TURN_ENDS;
    follow_arithmetic(course, instruction);
    return follow_transfer(course, transfer_of(instruction));
}
