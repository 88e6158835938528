/* order.h: one order for the events of all threads.
 *
 * A free is published before the real call and an allocation after it, so whatever an event
 * depends on is visible before that event is stamped. The collector reads the clock, then the
 * rings, and merges what is older than its reading; it never waits for a call in flight.
 *
 * A thread that holds the turn needs no stamps: its events share the stamp that it took after
 * claiming the turn. Any other event takes the turn away. */
#pragma once
#include "protocol/compiler.h"
#include "protocol/process_block.h"
#include "protocol/records.h"

#ifdef __x86_64__
#include "protocol/clock_x86_64.h"
#endif

/* Reads the clock, and after it the turn. */
static inline uint64_t order_now(struct process_block *block, bool cpu_clock_is_sound,
                                 uint32_t *turn) {
#ifdef CPU_CLOCK_NAME
    if (LIKELY(cpu_clock_is_sound)) {
        uintptr_t zero;
        uint64_t now = cpu_clock(&zero);
        *turn = atomic_load(&block->turn + zero);
        return now;
    }
#else
    (void)cpu_clock_is_sound;
#endif
    uint64_t now = atomic_fetch_add(&block->counter, 1) + 1;
    *turn = atomic_load(&block->turn);
    return now;
}

/* Gives the turn to `holder`, and wakes a collector that asked to hear of the next event. */
static inline void order_pass_turn(struct process_block *block, uint32_t holder) {
    if (atomic_exchange(&block->turn, holder) == TURN_COLLECTOR_ASLEEP) {
        int saved = errno;
        process_block_ring_doorbell(block);
        errno = saved;
    }
}

/* A stamp for an event of a thread that does not hold the turn. */
static inline uint64_t order_stamp(struct process_block *block, bool cpu_clock_is_sound) {
    uint32_t turn;
    uint64_t stamp = order_now(block, cpu_clock_is_sound, &turn);
    if (UNLIKELY(turn != TURN_NOBODY))
        order_pass_turn(block, TURN_NOBODY);
    return stamp;
}

static inline uint64_t order_claim_turn(struct process_block *block, bool cpu_clock_is_sound,
                                        uint32_t holder) {
    order_pass_turn(block, holder);
    uint32_t turn;
    return order_now(block, cpu_clock_is_sound, &turn);
}

/* A record keeps a stamp's low bits; the rest are those that put it nearest to `now`. */
static inline uint64_t order_widen(uint64_t stamp, uint64_t now) {
    enum { SPARE_BITS = 64 - RECORD_VALUE_BITS };
    return now + (uint64_t)((int64_t)((stamp - now) << SPARE_BITS) >> SPARE_BITS);
}
