/* process_block.h: what a traced process shares with its collector, besides rings. Accesses are
 * seq_cst unless they say otherwise. */
#pragma once
#include "protocol/futex.h"
#include "protocol/owned_range.h"
#include "protocol/patch_plan.h"

enum { RING_LIMIT = 8192, SIGNAL_SLOTS = 32, OWNED_RANGE_LIMIT = 2048, RECENT_CHILD_SLOTS = 256 };

/* The values of `turn`. A thread that holds the turn has TURN_FIRST_RING plus its ring's number. */
enum { TURN_NOBODY, TURN_COLLECTOR_ASLEEP, TURN_FIRST_RING };

/* While paused from the start, no block is known, so frees need no records either. */
enum pause { PAUSE_NONE, PAUSE_NEW_BLOCKS, PAUSE_FROM_START };

/* A snapshot signal's sender is one of these, or a pid. Senders are told apart only if the program
 * has a handler of its own for that signal, and so may be using it itself. */
enum { SENDER_OUTSIDE = -1, SENDER_SELF = -2 };

enum child_state { CHILD_PENDING, CHILD_STARTED, CHILD_FAILED };

/* Why the shim records no more. */
enum stop { STOP_NONE, STOP_COLLECTOR_SILENT, STOP_BY_COLLECTOR, STOP_DETACHED };

/* What the shim knows of the allocators that it reaches by other means than by their names. */
struct allocator_state {
    /* A plan is named by the number that the collector gave it; 0 means none. */
    uint32_t failed_plan;    /* it could not be carried out, for this load or an earlier one */
    uint32_t unwritten_plan; /* it waits for the last step of an attach */
    uint32_t covers_own_malloc, has_destroyed_heap;
};

/* The interpreters that the shim knows. */
enum runtime_id { RUNTIME_NONE, RUNTIME_PYTHON, RUNTIME_OF_GO };

/* The latest interpreter that the shim has met. */
struct interpreter_state {
    uint32_t runtime; /* an enum runtime_id */
    uint32_t is_followed, is_free_threaded;
    uint32_t has_objects; /* its own allocator's blocks are recorded */
};

struct process_block {
    /* Read at every event, so alone on their line. See order.h. */
    _Alignas(128) _Atomic uint32_t turn;
    _Atomic uint32_t pause;
    volatile struct interpreter_state interpreter;
    _Alignas(128) _Atomic uint64_t counter; /* the clock, where the processor has none */

    _Alignas(128) _Atomic uint32_t doorbell; /* futex: changes to wake the collector */
    _Atomic uint32_t collector_waiting;
    _Atomic uint32_t heartbeat;
    _Atomic uint32_t collector_tid; /* a robust futex: the kernel marks the collector's death */
    _Atomic uint32_t stop;
    _Atomic uint32_t in_exec;
    _Atomic int32_t unfollowed_forks;      /* raised before the record is sent */
    _Atomic uint32_t has_second_namespace; /* of the loader, from dlmopen */
    /* For the shim alone: the heartbeat that the latest fork found, and since when forks have found
     * it so. A child's block starts with its parent's time. */
    _Atomic uint32_t heartbeat_at_fork;
    _Atomic int64_t unchanged_since_ms;

    _Alignas(128) _Atomic uint64_t lost_events;
    _Atomic uint64_t lost_to_handlers; /* those of them that a signal handler may have cost */
    _Atomic uint64_t verified_stacks, disagreements;

    _Alignas(128) _Atomic uint32_t signal_count;
    /* Snapshot signals. A handler takes a slot by storing the sender in it, and then stores the
     * signal's stamp beside it. A free slot has 0 in both. */
    _Atomic int32_t senders[SIGNAL_SLOTS];
    _Atomic uint64_t signal_stamps[SIGNAL_SLOTS];

    /* The pids that the latest forks returned, so that the collector can tell when a child was
     * killed before it could report. Each is fork_number << 32 | pid, at fork_number modulo the
     * size. The parent cannot write this in the child's block, which may have been recycled by the
     * time that the parent runs again. */
    _Atomic uint64_t recent_children[RECENT_CHILD_SLOTS];

    _Atomic uint32_t fork_number;
    /* A futex: says when a forked child has filled in `pid` and `fork_positions`. */
    _Atomic uint32_t child_state;
    _Atomic uint32_t pid;
    _Atomic uint32_t fork_position_count;
    _Atomic uint32_t ring_count;
    _Atomic uint32_t owned_range_count;
    volatile struct allocator_state allocators;
    /* Read with no lock: a half-written entry can only put some pages under the wrong use. */
    struct owned_range owned_ranges[OWNED_RANGE_LIMIT];
    _Atomic uint16_t ring_units[RING_LIMIT];
    /* How far each of the parent's rings was at the fork. */
    _Atomic uint64_t fork_positions[RING_LIMIT];
    struct patch_plan plan; /* the answer to the latest module that may have an allocator */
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
