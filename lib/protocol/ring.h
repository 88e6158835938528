/* ring.h: one thread's queue of records, in shared memory. One writer, one reader. Each side
 * keeps its own position in private memory and trusts only that. */
#pragma once
#include "protocol/futex.h"
#include "protocol/owned_range.h"

enum { RING_WORDS = 1 << 16, LARGE_RINGS = 64, SMALL_RING_WORDS = 1 << 12 };

/* How many words the ring of that number uses. Where there are many threads, few are busy at once,
 * so the later ones use only a part of theirs, and the rest is never resident. Their users reduce a
 * position to that part before they pass it to the functions below. */
static inline uint32_t ring_words(size_t number) {
    return number < LARGE_RINGS ? RING_WORDS : SMALL_RING_WORDS;
}

struct ring { /* Invariant: written - drained <= ring_words. Both only grow. */
    _Alignas(128) _Atomic uint64_t written; /* stored only by the traced thread */
    _Alignas(128) _Atomic uint64_t drained; /* stored only by the collector */
    _Atomic uint32_t waiting;               /* futex: 1 while the thread sleeps */
    _Atomic uint32_t answers;               /* how many of its questions have been answered */
    _Atomic int64_t answer;                 /* the latest answer */
    struct owned_range owned_ranges[3];     /* the writer's private memory */
    _Alignas(128) uint64_t words[RING_WORDS];
};

static inline void ring_put(struct ring *ring, uint64_t position, uint64_t word) {
    ring->words[position % RING_WORDS] = word;
}

/* The reader's core has the lines ahead; this asks for them before the stores need them. */
static inline void ring_prefetch_after(const uint64_t *word) {
    __builtin_prefetch((const void *)((uintptr_t)word + 32 * sizeof *word), 1);
}

static inline uint64_t ring_get(const struct ring *ring, uint64_t position) {
    /* Volatile: read once, as the program may change a word after it was checked. */
    return ((const volatile uint64_t *)ring->words)[position % RING_WORDS];
}

static inline void ring_publish(struct ring *ring, uint64_t position) {
    /* Release, with ring_written's acquire: else it might see a half-filled record. */
    atomic_store_explicit(&ring->written, position, memory_order_release);
}

static inline uint64_t ring_written(struct ring *ring) {
    /* Acquire, with ring_publish's release. */
    return atomic_load_explicit(&ring->written, memory_order_acquire);
}

static inline uint64_t ring_drained(struct ring *ring) {
    /* Seq_cst, with ring_release: else we might refill words that it is still reading, or sleep
     * without it seeing `waiting`. */
    return atomic_load(&ring->drained);
}

static inline void ring_wake_writer(struct ring *ring) {
    /* Seq_cst, with the writer's store before its last look at the ring. */
    if (atomic_load(&ring->waiting) && atomic_exchange(&ring->waiting, 0))
        futex_wake(&ring->waiting);
}

/* Hands the words before `position` back to the writer. */
static inline void ring_release(struct ring *ring, uint64_t position) {
    atomic_store(&ring->drained, position); /* seq_cst, with ring_drained */
    ring_wake_writer(ring);
}

static inline void ring_answer(struct ring *ring, int64_t answer) {
    atomic_store(&ring->answer, answer);
    atomic_fetch_add(&ring->answers, 1); /* seq_cst, with the asker's load: publishes `answer` */
    ring_wake_writer(ring);
}
