/* stack_ids.h: one recorder's numbers for stacks. A stack is its caller's stack plus one return
 * address, and crosses the ring once. The table is a cache: when it cannot grow it starts again.
 *
 * Most stacks are numbered straight after their caller. Those are in an array by id, so that a new
 * deep stack costs one hash entry, and one cache miss, rather than one for each frame. */
#pragma once
#include "protocol/compiler.h"
#include "protocol/records.h"

#include <stdbool.h>
#include <stddef.h>

struct recorder;

struct stack_ids {
    struct stack_id_slot {
        uintptr_t pc; /* 0 if the slot is free */
        uint32_t caller, id;
    } * slots;
    uintptr_t *chain; /* by id: the return address that leads to the next id, or 0 */
    uint32_t mask, used_slots, next;
    uint32_t roomy_below;                 /* while `next` is, a whole stack of new frames fits */
    uintptr_t module_start, module_bytes; /* of one that has been announced */
};

bool stack_ids_init(struct stack_ids *ids);
size_t stack_ids_bytes(const struct stack_ids *ids);
void stack_ids_release(struct stack_ids *ids);
/* Both may void every id, and with them the remembered stacks. */
COLD void stack_ids_forget(struct recorder *recorder);
COLD void stack_ids_make_room(struct recorder *recorder);
uint32_t stack_ids_branch(struct recorder *recorder, uint32_t caller, uintptr_t pc);

static INLINE uint32_t stack_ids_extend(struct recorder *recorder, const struct stack_ids *ids,
                                        uint32_t caller, uintptr_t pc) {
    return ids->chain[caller] == pc ? caller + 1 : stack_ids_branch(recorder, caller, pc);
}
