/* process_block.h: what a traced process shares with its collector, besides rings. Accesses are
 * seq_cst unless they say otherwise. */
#pragma once
#include "protocol/claim.h"
#include "protocol/futex.h"

enum { RING_LIMIT = 8192, REQUEST_SLOTS = 32, CLAIM_LIMIT = 2048, NEWBORN_SLOTS = 256 };

/* The values of `turn`. A thread that holds the turn has TURN_FIRST_RING plus its ring's number. */
enum { TURN_NOBODY, TURN_COLLECTOR_ASLEEP, TURN_FIRST_RING };

/* While paused from the start, no block is known, so frees need no records either. */
enum pause { PAUSE_NONE, PAUSE_NEW_BLOCKS, PAUSE_FROM_START };

/* A snapshot signal's sender is a pid only if the program has a handler of its own for it. */
enum { SENDER_OUTSIDE = -1, SENDER_SELF = -2 };

enum birth { BIRTH_PENDING, BIRTH_DONE, BIRTH_FAILED };

/* Why the shim records no more. */
enum stop { STOP_NONE, STOP_COLLECTOR_SILENT, STOP_BY_COLLECTOR, STOP_DETACHED };

struct process_block {
    /* Read at every event, so alone on their line. See order.h. */
    _Alignas(128) _Atomic uint32_t turn;
    _Atomic uint32_t pause;
    _Alignas(128) _Atomic uint64_t counter; /* the clock, where the processor has none */

    _Alignas(128) _Atomic uint32_t doorbell; /* futex: changes to wake the collector */
    _Atomic uint32_t collector_waiting;
    _Atomic uint32_t heartbeat;
    _Atomic uint32_t collector_tid; /* a robust futex: the kernel marks the collector's death */
    _Atomic uint32_t stop;
    _Atomic uint32_t in_exec;
    _Atomic int32_t unfollowed_forks; /* raised before the record is sent */

    _Alignas(128) _Atomic uint64_t lost_events;
    _Atomic uint64_t lost_to_handlers; /* those of them that a signal handler may have cost */
    _Atomic uint64_t verified_stacks, disagreements;

    _Alignas(128) _Atomic uint32_t request_count;
    /* Snapshot signals. A slot is claimed by its sender and then stamped; 0 is neither. */
    _Atomic int32_t senders[REQUEST_SLOTS];
    _Atomic uint64_t requests[REQUEST_SLOTS];

    /* A fork's number, above the pid that it gave; by number. Not in the child's own block, which
     * may be someone else's by the time that the parent runs again. */
    _Atomic uint64_t newborns[NEWBORN_SLOTS];

    _Atomic uint32_t fork_number;
    _Atomic uint32_t birth; /* futex: a forked child has filled in `pid` and `cut` */
    _Atomic uint32_t pid;
    _Atomic uint32_t cut_count;
    _Atomic uint32_t ring_count;
    _Atomic uint32_t claim_count;
    struct claim claims[CLAIM_LIMIT]; /* read unlocked: a torn one can only misfile some pages */
    _Atomic uint16_t ring_units[RING_LIMIT];
    _Atomic uint64_t cut[RING_LIMIT]; /* how far each of the parent's rings was at the fork */
};

static inline void process_block_ring_doorbell(struct process_block *block) {
    atomic_fetch_add(&block->doorbell, 1);
    if (atomic_load(&block->collector_waiting))
        futex_wake(&block->doorbell);
}

static inline void process_block_lose_to_handler(struct process_block *block) {
    block->lost_to_handlers++;
    block->lost_events++;
}
