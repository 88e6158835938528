/* heap.h: malloc's heap as the events so far leave it, and the figures of every stack. Empty when
 * zeroed. */
#pragma once
#include "collector/model/live_table.h"
#include "collector/model/samples.h"
#include "collector/model/sites.h"
#include "snapshot/event_codec.h"
#include "snapshot/histogram.h"

struct counters {
    int64_t live_bytes, live_blocks, allocated_bytes, allocated_blocks, temporary_blocks;
    double variance; /* of live_bytes, when sampling */
    int64_t non_malloc_bytes,
        non_malloc_blocks; /* of direct mappings, or of the stack's named heap */
};

struct heap_stack {
    uint64_t peak_serial; /* `at_peak` is for this peak; at any later one, it was `now` */
    /* Blocks by size class and by lifetime class. It is NULL while all are of `only_size_class` and
     * in the first lifetime class. That class is never counted, as it is the rest of the frees. */
    int64_t *histogram;
    uint8_t only_size_class;
    uint8_t entry_point; /* ENTRY_NONE for mappings and named heaps */
    uint16_t named_heap; /* from 1; 0 is malloc's */
    uint32_t path;
    struct counters now, at_peak;
};

struct heap {
    int64_t live_bytes, allocated_bytes, allocated_blocks;
    int64_t peak_bytes, peak_ms;
    uint64_t peak_serial; /* changes with each new peak */
    struct age_clock clock;
    struct sampling sampling;
    struct event_encoder *log; /* if not NULL, every event goes into it too */
    uint32_t current_thread;   /* whose events are being applied, for the log */
    int64_t unknown_frees;     /* of blocks that were never seen */
    int64_t unseen_frees;      /* blocks whose address was given out again with no free between */
    struct live_table live;
    VEC(struct heap_stack) stacks;
    struct sites sites;
    struct index stack_by_path;
    struct arena arena;
};

void heap_release(struct heap *heap);
/* For tests and assertions: the live table, the sites' bins, the stacks and the totals all agree.
 * Blocks that heap_detach has taken are not in the table, so it may hold less. */
bool heap_is_valid(const struct heap *heap);

/* Makes the present the peak. */
void heap_restart_peak(struct heap *heap);

uint32_t heap_stack_at(struct heap *heap, uint32_t path, enum entry_point entry,
                       uint16_t named_heap);
/* Valid until that thread ends. */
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
struct histogram heap_stack_histogram(struct arena *home, const struct heap_stack *stack);

static inline const struct counters *heap_stack_at_peak(const struct heap *heap,
                                                        const struct heap_stack *stack) {
    return stack->peak_serial == heap->peak_serial ? &stack->at_peak : &stack->now;
}
