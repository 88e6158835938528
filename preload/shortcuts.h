/* shortcuts.h: recognises a stack that the thread has had before, without unwinding it.
 *
 * A route lists the stack slots that a walk read, inner to outer, each with the value that it held,
 * and ends with the stack's id. Where a slot holds another value, a table says which route goes on
 * from there. Each slot is read only once all that lead to it have matched, so it is one that a
 * real walk would read too. Empty when zeroed; starts again when full. */
#pragma once
#include "protocol/compiler.h"

#include <stddef.h>
#include <stdint.h>

/* A slot that a walk read, and its value. */
struct check {
    const uintptr_t *slot;
    uintptr_t value;
};

enum { SHORTCUT_TURN_BITS = 12, SHORTCUT_STEPS = 1 << 15, NO_SHORTCUT = UINT32_MAX };

struct shortcuts {
    uint32_t turn_count, step_count;
    struct shortcut_turn {
        uint64_t from_and_to; /* a hook's frame or a step's address, over the next step's number */
        uintptr_t value;
    } turns[1 << SHORTCUT_TURN_BITS];
    /* A value over a slot's distance from the hook's frame; or, negative, an id. */
    uint64_t steps[SHORTCUT_STEPS];
};

/* The turn for that value there, or the free entry where it belongs. */
static INLINE struct shortcut_turn *shortcuts_turn(struct shortcuts *shortcuts, const void *from,
                                                   uintptr_t value) {
    for (size_t at =
             ((uintptr_t)from * 31 ^ value) * 0x9e3779b97f4a7c15ULL >> (64 - SHORTCUT_TURN_BITS);
         ; at = (at + 1) % (1 << SHORTCUT_TURN_BITS)) {
        struct shortcut_turn *turn = &shortcuts->turns[at];
        if (LIKELY(turn->value == value && turn->from_and_to >> 16 == (uintptr_t)from) ||
            !turn->from_and_to)
            return turn;
    }
}

static INLINE uint32_t shortcuts_find(struct shortcuts *shortcuts, const uintptr_t *hook_frame) {
    const struct shortcut_turn *turn = shortcuts_turn(shortcuts, hook_frame, hook_frame[1]);
    while (LIKELY(turn->from_and_to)) {
        const uint64_t *step = &shortcuts->steps[(uint16_t)turn->from_and_to];
        uintptr_t value;
#pragma GCC unroll 4
        while ((value = hook_frame[(uint16_t)*step]) == *step >> 16)
            step++;
        if ((int64_t)*step < 0)
            return (uint32_t)(*step >> 16);
        turn = shortcuts_turn(shortcuts, step, value);
    }
    return NO_SHORTCUT;
}

/* After shortcuts_find has failed and a walk has given `id`. `checks` are outermost first. */
void shortcuts_add(struct shortcuts *shortcuts, const uintptr_t *hook_frame,
                   const struct check *checks, size_t count, uint32_t id);
void shortcuts_forget(struct shortcuts *shortcuts);
