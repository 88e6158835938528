#include "preload/record/stack_ids.h"

#include "preload/record/modules.h"
#include "preload/record/recorder.h"
#include "preload/unwind/coroutines.h"
#include "protocol/pages.h"

#include <string.h>

enum { IDS_PER_SLOT = 8, ID_LIMIT = 1 << STACK_ID_BITS, FIRST_SLOTS = 256 };
/* The parts of MTRACE_MEMORY that caches may take: on trust, and where stacks do come again. */
enum { TRUSTED_SHARE = 16, PROVEN_SHARE = 4, PROOF_WORDS_PER_STACK = 8 };

static _Atomic size_t allowance_taken;

static uint32_t id_capacity(const struct stack_ids *ids) {
    if (ids->mask >= ID_LIMIT / IDS_PER_SLOT)
        return ID_LIMIT;
    return (ids->mask + 1) * IDS_PER_SLOT;
}

/* A native stack, an interpreted one and their join. */
static uint32_t ids_per_event(const struct stack_ids *ids) {
    return 2 * ids->depth + 2;
}

size_t stack_ids_bytes(const struct stack_ids *ids) {
    return ((size_t)ids->mask + 1) * sizeof *ids->slots +
           id_capacity(ids) * (sizeof *ids->chain + sizeof *ids->may_be_interpreted);
}

static bool allocate(struct stack_ids *ids, uint32_t slots) {
    ids->mask = slots - 1;
    ids->roomy_below = id_capacity(ids) - ids_per_event(ids);
    ids->slots = pages_new(stack_ids_bytes(ids));
    if (!ids->slots)
        return false;
    ids->chain = (uintptr_t *)(ids->slots + slots);
    ids->may_be_interpreted = (bool *)(ids->chain + id_capacity(ids));
    return true;
}

bool stack_ids_init(struct stack_ids *ids) {
    ids->next = STACK_FIRST_ID;
    ids->depth = unwind_depth();
    uint32_t slots = FIRST_SLOTS;
    while (slots * IDS_PER_SLOT < ids->depth + ids_per_event(ids) + STACK_FIRST_ID)
        slots *= 2;
    return allocate(ids, slots);
}

bool stack_ids_take_allowance(struct recorder *recorder, size_t bytes) {
    struct stack_ids *ids = &recorder->ids;
    uint64_t words = recorder->position - ids->first_position;
    uint64_t for_frames = (uint64_t)record_words(RECORD_FRAME) * ids->next;
    bool is_proven = words >= for_frames + (uint64_t)PROOF_WORDS_PER_STACK * ids->used_slots;
    /* Threads that ask at once may go a little over. */
    if (allowance_taken + bytes >
        shim.settings.memory_bytes / (is_proven ? PROVEN_SHARE : TRUSTED_SHARE))
        return false;
    allowance_taken += bytes;
    ids->allowance_bytes += bytes;
    return true;
}

void stack_ids_release(struct stack_ids *ids) {
    allowance_taken -= ids->allowance_bytes;
    pages_free(ids->slots, stack_ids_bytes(ids));
}

/* The slot that holds this stack, or the free one where it belongs. */
static INLINE struct stack_id_slot *find(const struct stack_ids *ids, uint32_t caller,
                                         uintptr_t pc) {
    for (uint32_t at = (uint32_t)((pc ^ (uint64_t)caller << 20) * 0x9e3779b97f4a7c15ULL >> 41);;
         at++) {
        struct stack_id_slot *slot = &ids->slots[at & ids->mask];
        if (LIKELY(slot->pc == pc && slot->caller == caller) || !slot->pc)
            return slot;
    }
}

void stack_ids_forget(struct recorder *recorder) {
    struct stack_ids *ids = &recorder->ids;
    if (ids->next == STACK_FIRST_ID)
        return;
    memset(ids->slots, 0, (size_t)((char *)(ids->chain + ids->next) - (char *)ids->slots));
    ids->next = STACK_FIRST_ID;
    ids->used_slots = 0;
    ids->first_position = recorder->position;
    ids->module_bytes = 0;
    ids->numbering++;
    ids->roomy_below = id_capacity(ids) - ids_per_event(ids);
    unwind_state_forget(&recorder->unwind);
    stack_cache_forget(&recorder->stack_cache);
    uint64_t head = record_head(RECORD_FORGET_STACKS, 0);
    recorder_send_unordered(recorder, &head, 1);
}

void stack_ids_make_room(struct recorder *recorder) {
    int saved = errno;
    bool may_grow = recorder->ids.next < ID_LIMIT - ids_per_event(&recorder->ids) &&
                    stack_ids_take_allowance(recorder, stack_ids_bytes(&recorder->ids));
    struct stack_ids old = recorder->ids, larger = old;
    if (!may_grow || !allocate(&larger, (old.mask + 1) * 2)) {
        stack_ids_forget(recorder);
    } else {
        for (uint32_t i = 0; i <= old.mask; i++)
            if (old.slots[i].pc)
                *find(&larger, old.slots[i].caller, old.slots[i].pc) = old.slots[i];
        memcpy(larger.chain, old.chain, old.next * sizeof *old.chain);
        if (shim.add_interpreted_frames)
            memcpy(larger.may_be_interpreted, old.may_be_interpreted, old.next);
        /* A fork may copy this at any point, and the child then unmaps what it says. */
        recorder->ids.slots = larger.slots;
        atomic_signal_fence(memory_order_seq_cst);
        recorder->ids = larger;
        pages_free(old.slots, stack_ids_bytes(&old));
        recorder_publish_memory(recorder);
    }
    errno = saved;
}

/* Whether the evaluator may be further out than this outermost frame. */
static bool ends_early(uint32_t ending, uintptr_t pc) {
    return ending == STACK_BROKEN ||
           (ending == STACK_WHOLE && coroutines_share_stack((void *)(pc - 1)));
}

static uint64_t mark_evaluator(struct stack_ids *ids, uint32_t caller, uintptr_t pc) {
    bool is_evaluator = false;
    for (size_t i = 0; i < EVALUATOR_PARTS; i++)
        is_evaluator |= code_range_holds(shim.evaluator[i], (void *)(pc - 1));
    /* Code that a JIT made may keep no frame pointer, and the walk then steps over the evaluator.
     */
    bool may_hide_it = ends_early(caller, pc) || (!ids->module_bytes && pc < FRAME_JOIN);
    ids->may_be_interpreted[ids->next] =
        is_evaluator || ids->may_be_interpreted[caller] || (shim.evaluator[0].bytes && may_hide_it);
    return is_evaluator ? FRAME_OF_EVALUATOR : 0;
}

static NOINLINE uint32_t define(struct recorder *recorder, uint32_t caller, uintptr_t pc) {
    struct stack_ids *ids = &recorder->ids;
    if (pc - 1 - ids->module_start >= ids->module_bytes && pc < FRAME_JOIN) {
        struct code_range module = modules_announce(recorder, pc - 1);
        ids->module_start = module.start;
        ids->module_bytes = module.bytes;
    }
    uint64_t words[] = {record_head(RECORD_FRAME, pc),
                        caller | (ids->module_bytes ? 0 : FRAME_NO_MODULE)};
    if (UNLIKELY(shim.add_interpreted_frames))
        words[1] |= mark_evaluator(ids, caller, pc);
    recorder_send_unordered(recorder, words, 2);
    return ids->next++;
}

uint32_t stack_ids_branch(struct recorder *recorder, uint32_t caller, uintptr_t pc) {
    struct stack_ids *ids = &recorder->ids;
    if (caller + 1 == ids->next) {
        ids->chain[caller] = pc;
        return define(recorder, caller, pc);
    }
    struct stack_id_slot *slot = find(ids, caller, pc);
    if (UNLIKELY(!slot->pc)) {
        *slot =
            (struct stack_id_slot){.pc = pc, .caller = caller, .id = define(recorder, caller, pc)};
        if (++ids->used_slots > ids->mask / 8 * 5) /* 5/8 full; an event takes at most 3 slots */
            ids->roomy_below = 0;
    }
    return slot->id;
}
