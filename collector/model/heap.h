/* heap.h: malloc's heap as the events so far leave it, and the figures of every stack. Empty when
 * zeroed. */
#pragma once
#include "collector/model/live_table.h"
#include "collector/model/samples.h"
#include "collector/model/sites.h"
#include "collector/model/stack_table.h"
#include "formats/event_codec.h"

/* The event log numbers stacks as they appear, and never takes a number back. */
struct heap_log {
    struct event_encoder encoder;
    VEC(uint32_t) numbers;    /* by stack */
    VEC(uint32_t) new_stacks; /* those that have been numbered since its user emptied this */
    uint32_t next_number;
};

struct heap {
    int64_t live_bytes, allocated_bytes, allocated_blocks;
    int64_t peak_bytes, peak_ms;
    uint64_t peak_serial; /* changes with each new peak */
    uint64_t fork_serial; /* the peak's serial when this process was forked; else 0 */
    /* By stack, for those that have changed since then: their allocated or non-malloc figures. */
    VEC(struct at_fork { int64_t bytes, blocks; }) at_fork;
    struct age_clock clock;
    struct sampling sampling;
    struct heap_log *log;    /* if not NULL, every event goes into it too */
    uint32_t current_thread; /* whose events are being applied, for the log */
    int64_t unknown_frees;   /* of blocks that were never seen */
    int64_t unseen_frees;    /* blocks whose address was given out again with no free between */
    struct live_table live;
    struct stack_table stacks;
    struct sites sites;
};

void heap_release(struct heap *heap);
/* For tests and assertions: the live table, the sites' bins, the stacks and the totals all agree.
 * Blocks that heap_detach has taken are not in the table, so it may hold less. */
bool heap_is_valid(const struct heap *heap);

/* Makes the present the peak. */
void heap_restart_peak(struct heap *heap);

/* In a forked child: makes the present the peak, and the point from which its own calls count. */
void heap_enter_child(struct heap *heap);
struct at_fork heap_stack_at_fork(const struct heap *heap, uint32_t stack);

uint32_t heap_stack_at(struct heap *heap, uint32_t path, enum entry_point entry,
                       uint16_t named_heap);
/* Adds the figures of a stack of malloc's that has no live block and no site to another's, and
 * removes it. */
void heap_merge_stack(struct heap *heap, uint32_t from, uint32_t to);
/* Valid until that thread ends, or the next purge of the sites. */
uint32_t heap_site(struct heap *heap, uint32_t thread, uint32_t path, enum entry_point entry);

void heap_alloc(struct heap *heap, uint64_t address, uint64_t size, uint32_t site);
/* An allocation whose free is the very next event: the table need not hear of it. */
void heap_alloc_and_free(struct heap *heap, uint64_t address, uint64_t size, uint32_t site);

/* A free has two steps, as realloc needs. heap_detach gives up the address, and is false if no
 * block has it. Then heap_count_free changes the figures, or heap_reattach takes it all back. */
bool heap_detach(struct heap *heap, uint64_t address, struct block *block);
void heap_reattach(struct heap *heap, uint64_t address, struct block block);
void heap_count_free(struct heap *heap, uint64_t address, struct block block, bool is_temporary);

/* Counts and logs an event of a direct mapping or a named heap. Those are never sampled. */
void heap_count_non_malloc(struct heap *heap, enum event_kind kind, uint64_t address, uint64_t size,
                           uint32_t stack);

/* As live_table_list, but with true sizes, and stacks for origins. */
void heap_list_blocks(const struct heap *heap, uint64_t zone_start, struct block_list *blocks);

static inline const struct counters *heap_stack_at_peak(const struct heap *heap,
                                                        const struct heap_stack *stack) {
    static const struct counters zeros;
    if (stack->peak_serial != heap->peak_serial)
        return &stack->now;
    if (stack->saved)
        return &heap->stacks.saved.items[stack->saved - 1];
    return &zeros;
}
