#include "preload/shortcuts.h"

#include <stdbool.h>
#include <string.h>

enum { ADDRESS_BITS = 47, LONGEST_ROUTE = 512, RETURN_ADDRESS_SLOT = 1 };

void shortcuts_forget(struct shortcuts *shortcuts) {
    if (shortcuts->turn_count)
        memset(shortcuts->turns, 0, sizeof shortcuts->turns);
    shortcuts->turn_count = shortcuts->step_count = 0;
}

/* Writes the checks as steps, inner to outer. False if one does not fit in a step. */
static bool encode(uint64_t *steps, const uintptr_t *hook_frame, const struct check *checks,
                   size_t count) {
    uint64_t excess =
        (uintptr_t)hook_frame >> ADDRESS_BITS | hook_frame[RETURN_ADDRESS_SLOT] >> ADDRESS_BITS;
    for (const struct check *check = checks + count; check-- != checks;) {
        uint64_t distance = ((uintptr_t)check->slot - (uintptr_t)hook_frame) / sizeof *hook_frame;
        excess |= distance >> 16 | check->value >> ADDRESS_BITS;
        *steps++ = check->value << 16 | distance;
    }
    return !excess;
}

void shortcuts_add(struct shortcuts *shortcuts, const uintptr_t *hook_frame,
                   const struct check *checks, size_t count, uint32_t id) {
    if (shortcuts->turn_count == 1 << (SHORTCUT_TURN_BITS - 1) ||
        shortcuts->step_count + count >= SHORTCUT_STEPS)
        shortcuts_forget(shortcuts);
    uint64_t *route = shortcuts->steps + shortcuts->step_count, *end = route + count;
    if (count > LONGEST_ROUTE || !encode(route, hook_frame, checks, count))
        return;
    /* Goes the way that the search went, and drops from the route the steps that it took. Two
     * stacks may check different saved registers on the way, so a step can be on one side only. */
    const void *from = hook_frame;
    uintptr_t value = hook_frame[RETURN_ADDRESS_SLOT];
    uint64_t *kept = route, *next = route;
    struct shortcut_turn *turn;
    while ((turn = shortcuts_turn(shortcuts, from, value))->from_and_to) {
        for (const uint64_t *step = &shortcuts->steps[(uint16_t)turn->from_and_to];; step++) {
            if ((int64_t)*step < 0)
                return;
            while (next < end && (uint16_t)*next < (uint16_t)*step)
                *kept++ = *next++;
            next += next < end && (uint16_t)*next == (uint16_t)*step;
            from = step;
            value = hook_frame[(uint16_t)*step];
            if (value != *step >> 16)
                break;
        }
    }
    while (next < end)
        *kept++ = *next++;
    *kept++ = 1ULL << 63 | (uint64_t)id << 16 | RETURN_ADDRESS_SLOT; /* equals no return address */
    *turn = (struct shortcut_turn){(uint64_t)(uintptr_t)from << 16 | shortcuts->step_count, value};
    shortcuts->step_count = (uint32_t)(kept - shortcuts->steps);
    shortcuts->turn_count++;
}
