/* recorder.h: one thread's way into its ring.
 *
 *     struct recorder *recorder = recorder_enter();
 *     if (recorder) {
 *         recorder_send(recorder, ...);
 *         recorder_leave(recorder);
 *     }
 *
 * A signal handler that interrupts this gets a recorder of its own, as another thread would. */
#pragma once
#include "preload/record/stack_ids.h"
#include "preload/shim.h"
#include "preload/unwind/stack_cache.h"
#include "preload/unwind/unwind.h"
#include "protocol/order.h"

#include <pthread.h>

#define RECORDER_BUSY UINT64_MAX

struct recorder {
    /* `generation` while idle, and RECORDER_BUSY inside a hook. One comparison with the shim's
     * generation thus shows that the recorder is both idle and up to date. */
    uint64_t state;
    uint64_t generation;
    struct ring *ring;
    struct process_block *block; /* the one that lists the ring; `shim.block` may be a later one */
    uint64_t position;           /* a forked child's copy says how far the ring was at the fork */
    uint64_t
        limit; /* below this, a stamp and any record fit, and two words before the ring's end */
    uintptr_t
        lap; /* where the word for position 0 would be, if the ring did not wrap before `limit` */
    uint32_t turn; /* the value that gives this ring the turn */
    uint32_t stamps;
    uint16_t ring_mask; /* the ring's words, less 1 */
    struct stack_ids ids;
    struct unwind_state unwind;
    struct recorder *nested; /* for calls that interrupt this one's */
    struct recorder *next_retired;
    struct pool pool; /* the one that the ring came from */
    /* Its ring stayed with the parent in a fork, or went in a detach. */
    _Atomic bool is_disconnected;
    size_t bytes, runtime_cache_bytes;
    void *runtime_cache;   /* the followed runtime's; NULL until the thread runs its code */
    pthread_mutex_t owner; /* robust: shows the thread's death, after its very last free */
    struct stack_cache stack_cache;
};

COLD struct recorder *recorder_enter_slowly(void);
bool recorder_make_room(struct recorder *recorder);

/* As recorder_enter, but NULL also where that has more to do. */
static INLINE struct recorder *recorder_try_enter(void) {
    struct recorder *recorder = this_thread.ready;
    /* Relaxed: a change that matters to this call reaches us through the program's own locks. */
    if (UNLIKELY(!recorder ||
                 recorder->state != atomic_load_explicit(shim.generation, memory_order_relaxed)))
        return NULL;
    recorder->state = RECORDER_BUSY;
    atomic_signal_fence(memory_order_seq_cst);
    return recorder;
}

/* NULL if this call is not to be recorded. */
static INLINE struct recorder *recorder_enter(void) {
    struct recorder *recorder = recorder_try_enter();
    return LIKELY(recorder) ? recorder : recorder_enter_slowly();
}

static INLINE void recorder_leave(struct recorder *recorder) {
    atomic_signal_fence(memory_order_seq_cst);
    recorder->state = recorder->generation;
}

/* As recorder_stack, by that unwinder. `cached` is what the stack cache said. */
static INLINE uint32_t recorder_stack_by(uint32_t (*unwind)(struct recorder *, const uintptr_t *),
                                         struct recorder *recorder, const uintptr_t *hook_frame,
                                         uint32_t cached) {
    if (LIKELY(!shim.add_interpreted_frames))
        return unwind(recorder, hook_frame);
    if (UNLIKELY(recorder->ids.next >= recorder->ids.roomy_below)) {
        stack_ids_make_room(recorder); /* now, so that all ids are of one numbering */
        cached = CACHE_MISS;
    }
    if (cached == CACHE_MISS || shim.settings.unwinder == UNWIND_VERIFY)
        cached = unwind(recorder, hook_frame);
    return shim.add_interpreted_frames(recorder, hook_frame, cached);
}

uint32_t recorder_stack_slowly(struct recorder *recorder, const uintptr_t *hook_frame,
                               uint32_t cached);

/* The id of the stack that starts at the hook's caller. */
static INLINE uint32_t recorder_stack(struct recorder *recorder, const uintptr_t *hook_frame) {
    uint32_t id = stack_cache_find(&recorder->stack_cache, hook_frame);
    if (LIKELY(id != CACHE_MISS && !shim.skips_stack_cache))
        return id;
    return recorder_stack_slowly(recorder, hook_frame, id);
}

/* After this many stamps a thread tries the turn: it may be the only one at work by now. */
enum { STAMPS_BEFORE_TURN = 256 };

static INLINE bool recorder_has_turn(const struct recorder *recorder) {
    /* Relaxed: whoever took the turn did so before anything that this event depends on. */
    return atomic_load_explicit(&recorder->block->turn, memory_order_relaxed) == recorder->turn;
}

static INLINE void recorder_publish(struct recorder *recorder, uint64_t position) {
    ring_publish(recorder->ring, position);
    /* After the ring, or a forked child could name words that were never published. */
    atomic_signal_fence(memory_order_seq_cst);
    recorder->position = position;
}

/* Appends a record that needs no place in the order of events. */
static INLINE void recorder_send_unordered(struct recorder *recorder, const uint64_t *words,
                                           unsigned count) {
    if (UNLIKELY(recorder->position >= recorder->limit) && !recorder_make_room(recorder))
        return;
    struct ring *ring = recorder->ring;
    uint64_t position = recorder->position, mask = recorder->ring_mask;
    for (unsigned i = 0; i < count; i++)
        ring_put(ring, position++ & mask, words[i]);
    ring_prefetch_after(&ring->words[position & mask]);
    recorder_publish(recorder, position);
}

void recorder_send(struct recorder *recorder, const uint64_t *words, unsigned count);

/* As recorder_send, for a record of one or two words, in the usual case that needs no call. Else it
 * returns false, and has done nothing. */
static INLINE bool recorder_try_send(struct recorder *recorder, enum record_kind kind,
                                     uint64_t value, uint64_t second_word, unsigned count) {
    uint64_t position = recorder->position;
    if (UNLIKELY(!recorder_has_turn(recorder) || position >= recorder->limit))
        return false;
    uint64_t *words = (uint64_t *)(recorder->lap + position * sizeof *words);
    record_put_head(words, kind, value);
    if (count == 2)
        words[1] = second_word;
    ring_prefetch_after(words);
    recorder_publish(recorder, position + count);
    return true;
}

/* What is left to do where recorder_try_send has failed. */
void recorder_send_slowly(struct recorder *recorder, uint64_t head, uint64_t second_word,
                          unsigned count);

static INLINE void recorder_send_word(struct recorder *recorder, enum record_kind kind,
                                      uint64_t value) {
    if (UNLIKELY(!recorder_try_send(recorder, kind, value, 0, 1)))
        recorder_send_slowly(recorder, record_head(kind, value), 0, 1);
}

void recorder_send_name(struct recorder *recorder, uint64_t tid_and_flags, const char *name);
/* Tells the collector where this recorder's own memory is. */
void recorder_publish_memory(struct recorder *recorder);

/* Before a fork: waits, for a bounded time, while the collector has many forks yet to follow. If
 * it is dead or silent, tracing ends here, so that no child has to find that out for itself. */
void recorder_await_collector(struct recorder *recorder);

/* Sends a record and waits for the collector's answer; -1 if none comes. */
int64_t recorder_ask(struct recorder *recorder, const uint64_t *words, unsigned count);
