/* courses.h: all that the search for an epilogue needs from a processor. */
#pragma once
#include "epilogues/epilogues.h"

enum { NO_SLOT = INT32_MIN };

/* One way through a function. Offsets are from what `base` held at the start of the search. */
struct course {
    uint32_t at; /* the next instruction */
    enum { BASE_SP, BASE_BP, BASE_LOST } base;
    int32_t sp, return_slot, bp_slot;
    uint16_t number;         /* the last that was put in a register, as for a large frame */
    uint8_t number_register; /* from 1 */
    bool was_in_call;        /* it starts at a return address */
};

enum turn {
    TURN_GOES_ON,
    TURN_JUMPS,    /* to `*target` */
    TURN_BRANCHES, /* there, or not */
    TURN_RETURNS,  /* `sp` is then the CFA */
    TURN_ENDS,     /* it traps, or has run out of its function */
    TURN_UNKNOWN,
};

/* Follows one instruction. */
enum turn course_follow(struct course *course, const uint8_t *code, size_t size, int64_t *target);

static inline void course_set_sp_from_bp(struct course *course, int32_t offset) {
    bool is_callers = course->bp_slot != NO_SLOT; /* the frame pointer has been restored */
    course->base = is_callers ? BASE_LOST : BASE_BP;
    course->sp = offset;
}
