/* order.h: puts the events of all threads in one order.
 *
 * Each thread has its own ring, but threads reuse each other's addresses. If A frees a block and B
 * is then given the same address, the collector must apply A's free first:
 *
 *     thread A:  stamp 10, publish free(p), call the real free
 *     thread B:                     then the real malloc gives p, stamp 12, publish alloc(p)
 *
 * Invariant: whatever an event depends on is published before that event is stamped. It holds
 * because a free is published before the real call, and an allocation is stamped after it.
 *
 * The collector reads the clock, then the rings, and applies by stamp what is older than its
 * reading. By the invariant it has all that those events depend on. An event that is stamped but
 * not yet published simply comes in a later sweep, since nothing can depend on it yet.
 *
 * Reading the clock is slow, so a thread that is alone in allocating takes the "turn", a word in
 * the process block. While it holds the turn it writes no stamps, and all its events count as of
 * the stamp that it read on taking it. Any other thread's event takes the turn away first, so the
 * holder stamps again before it records anything that could depend on that event. */
#pragma once
#include "protocol/clock.h"
#include "protocol/compiler.h"
#include "protocol/process_block.h"
#include "protocol/records.h"

/* Reads the clock, and after it the turn. Without the processor's clock, a shared counter serves.
 */
static inline uint64_t order_now(struct process_block *block, bool cpu_clock_is_sound,
                                 uint32_t *turn) {
    if (LIKELY(cpu_clock_is_sound)) {
        uintptr_t zero;
        uint64_t now = cpu_clock(&zero);
        *turn = atomic_load(&block->turn + zero);
        return now;
    }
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

static inline uint64_t order_take_turn(struct process_block *block, bool cpu_clock_is_sound,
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
