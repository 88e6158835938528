/* stack_ids.h: one recorder's numbers for stacks. A stack is its caller's stack plus one return
 * address, and crosses the ring once. The table is a cache: when it cannot grow it starts again.
 *
 * The frames of a new stack are numbered from the outside in, so most get their caller's id plus
 * one. For those, `chain[caller]` holds the return address. Only the others need the hash table, so
 * a new deep stack costs one hash entry, and one cache miss, rather than one for each frame.
 *
 * Invariant: the collector numbers RECORD_FRAMEs in the order that they come, as we do. */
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
    /* By id: the stack has a frame of the evaluator, or is broken and so may hide one. Only
     * then is the interpreter asked for frames, since it is sure to be loaded and at work. */
    bool *may_be_interpreted;
    uint32_t mask, used_slots, next;
    uint32_t numbering;      /* changes when the ids start again */
    size_t allowance_bytes;  /* that this recorder has taken */
    uint64_t first_position; /* of the ring, when the ids last started again */
    uint32_t depth;          /* the most frames that a native stack has, or an interpreted one */
    uint32_t roomy_below;    /* while `next` is below this, a whole new stack fits */
    uintptr_t module_start, module_bytes; /* of the module that was announced last */
};

bool stack_ids_init(struct stack_ids *ids);
size_t stack_ids_bytes(const struct stack_ids *ids);
void stack_ids_release(struct stack_ids *ids);
/* Forgetting, and making room, may void every id, and with them the remembered stacks. */
COLD void stack_ids_forget(struct recorder *recorder);
COLD void stack_ids_make_room(struct recorder *recorder);
/* A recorder's caches start small, and grow out of one allowance for the whole process, which is a
 * part of MTRACE_MEMORY. False if this one may not have that much more. */
COLD bool stack_ids_take_allowance(struct recorder *recorder, size_t bytes);
uint32_t stack_ids_branch(struct recorder *recorder, uint32_t caller, uintptr_t pc);

static INLINE uint32_t stack_ids_extend(struct recorder *recorder, const struct stack_ids *ids,
                                        uint32_t caller, uintptr_t pc) {
    if (ids->chain[caller] == pc)
        return caller + 1;
    return stack_ids_branch(recorder, caller, pc);
}
