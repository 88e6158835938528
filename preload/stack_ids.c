#include "preload/stack_ids.h"

#include "preload/modules.h"
#include "preload/recorder.h"
#include "protocol/pages.h"

#include <string.h>

static size_t bytes_of(const struct stack_ids *ids) {
    return ((size_t)ids->mask + 1) * sizeof *ids->slots;
}

static bool allocate(struct stack_ids *ids, uint32_t slots) {
    ids->mask = slots - 1;
    ids->roomy_below = slots / 4 * 3 - unwind_depth();
    ids->slots = pages_new(bytes_of(ids));
    return ids->slots;
}

bool stack_ids_init(struct stack_ids *ids) {
    uint32_t slots = 1024;
    while (slots < 4 * unwind_depth())
        slots *= 2;
    ids->next = STACK_FIRST_ID;
    return allocate(ids, slots);
}

void stack_ids_release(struct stack_ids *ids) {
    pages_free(ids->slots, bytes_of(ids));
}

void stack_ids_forget(struct recorder *recorder) {
    struct stack_ids *ids = &recorder->ids;
    if (ids->next == STACK_FIRST_ID)
        return;
    memset(ids->slots, 0, bytes_of(ids));
    ids->next = STACK_FIRST_ID;
    unwind_state_forget(&recorder->unwind);
    shortcuts_forget(&recorder->shortcuts);
    uint64_t head = record_head(RECORD_FORGET_STACKS, 0);
    recorder_send_unordered(recorder, &head, 1);
}

void stack_ids_make_room(struct recorder *recorder) {
    int saved = errno;
    struct stack_ids old = recorder->ids, larger = old;
    if (old.mask + 1 >= 1U << STACK_ID_BITS || !allocate(&larger, (old.mask + 1) * 2)) {
        stack_ids_forget(recorder);
    } else {
        for (uint32_t i = 0; i <= old.mask; i++)
            if (old.slots[i].pc)
                *stack_ids_find(&larger, old.slots[i].caller, old.slots[i].pc) = old.slots[i];
        /* A fork may copy this at any point, and the child then unmaps what it says. */
        recorder->ids.slots = larger.slots;
        atomic_signal_fence(memory_order_seq_cst);
        recorder->ids = larger;
        stack_ids_release(&old);
        recorder_claim_memory(recorder);
    }
    errno = saved;
}

uint32_t stack_ids_define(struct recorder *recorder, struct stack_id_slot *slot, uint32_t caller,
                          uintptr_t pc) {
    bool in_module = modules_announce(recorder, pc - 1);
    uint64_t words[] = {record_head(RECORD_FRAME, pc), caller | (in_module ? 0 : FRAME_NO_MODULE)};
    recorder_send_unordered(recorder, words, 2);
    *slot = (struct stack_id_slot){pc, caller, recorder->ids.next++};
    return slot->id;
}
