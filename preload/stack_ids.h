/* stack_ids.h: one recorder's numbers for stacks. A stack is its caller's stack plus one return
 * address, and crosses the ring once. The table is a cache: when it cannot grow it starts again. */
#pragma once
#include "protocol/compiler.h"
#include "protocol/records.h"

#include <stdbool.h>

struct recorder;

struct stack_ids {
    struct stack_id_slot {
        uintptr_t pc; /* 0 if the slot is free */
        uint32_t caller, id;
    } * slots;
    uint32_t mask, next;
    uint32_t roomy_below; /* while `next` is, a whole stack of new frames fits */
};

bool stack_ids_init(struct stack_ids *ids);
void stack_ids_release(struct stack_ids *ids);
/* Both may void every id, and with them the remembered stacks. */
COLD void stack_ids_forget(struct recorder *recorder);
COLD void stack_ids_make_room(struct recorder *recorder);
uint32_t stack_ids_define(struct recorder *recorder, struct stack_id_slot *slot, uint32_t caller,
                          uintptr_t pc);

/* The slot that holds this stack, or the free one where it belongs. */
static INLINE struct stack_id_slot *stack_ids_find(const struct stack_ids *ids, uint32_t caller,
                                                   uintptr_t pc) {
    for (uint32_t at = (uint32_t)((pc ^ (uint64_t)caller << 20) * 0x9e3779b97f4a7c15ULL >> 41);;
         at++) {
        struct stack_id_slot *slot = &ids->slots[at & ids->mask];
        if (LIKELY(slot->pc == pc && slot->caller == caller) || !slot->pc)
            return slot;
    }
}

static INLINE uint32_t stack_ids_extend(struct recorder *recorder, const struct stack_ids *ids,
                                        uint32_t caller, uintptr_t pc) {
    struct stack_id_slot *slot = stack_ids_find(ids, caller, pc);
    return LIKELY(slot->pc) ? slot->id : stack_ids_define(recorder, slot, caller, pc);
}
