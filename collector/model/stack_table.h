/* stack_table.h: the model's stacks, and their counters. There may be millions, most of which have
 * had a block or two, so one takes 64 bytes, and what few of them need is kept apart. Empty when
 * zeroed. */
#pragma once
#include "base/alloc.h"
#include "base/index.h"
#include "protocol/compiler.h"
#include "protocol/entry_points.h"
#include "snapshot/histogram.h"

struct counters {
    int64_t live_bytes, live_blocks;
    union {
        struct {
            int64_t allocated_bytes, allocated_blocks;
        };
        struct { /* in a stack that has no entry point: of direct mappings, or of its named heap */
            int64_t non_malloc_bytes, non_malloc_blocks;
        };
    };
    union {
        int64_t temporary_blocks;
        double variance; /* of live_bytes, when sampling */
    };
};

#define STACK_VACANT UINT32_MAX
#define HISTOGRAM_IS_FULL (1U << 31)

enum maker { MAKER_OF_MAPPINGS, MAKER_OF_THREADS, MAKER_OF_LIBRARIES };

struct heap_stack {
    /* Its saved counters are for this peak; at any later one, they were `now`. */
    uint64_t peak_serial;
    uint32_t path;  /* or STACK_VACANT */
    uint32_t saved; /* from 1; 0 while they are all zero */
    /* With HISTOGRAM_IS_FULL, the number of its histogram. Until then all its blocks are of
     * `only_size_class`, and this has four bits for each lifetime class after the first. The first
     * is never counted, as it is the rest of the frees. */
    uint32_t histogram;
    uint16_t named_heap; /* from 1; 0 is malloc's */
    uint8_t entry_point; /* ENTRY_NONE for mappings and named heaps */
    union {
        uint8_t only_size_class;
        uint8_t maker; /* with ENTRY_NONE: an enum maker */
    };
    struct counters now;
};

struct stack_table {
    struct heap_stack *items;
    size_t count, capacity;
    VEC(struct counters) saved;
    VEC(struct full_histogram { int64_t counts[HISTOGRAM_CLASSES]; }) histograms;
    VEC(uint32_t) first_at_path; /* from here on, this module's own. By path: a stack, from 1 */
    struct index others_by_path;
    VEC(uint32_t) vacant, spare_saved, spare_histograms;
};

/* A new one may take the number of one that was removed. */
uint32_t stack_table_find_or_add(struct stack_table *table, uint32_t path, enum entry_point entry,
                                 uint16_t named_heap, bool *is_new);
/* Its place becomes vacant. Call stack_table_renumber_paths before the next search. */
void stack_table_remove(struct stack_table *table, uint32_t id);
/* `numbers` has each path's new number. */
void stack_table_renumber_paths(struct stack_table *table, const uint32_t *numbers);
size_t stack_table_bytes(const struct stack_table *table);
void stack_table_release(struct stack_table *table);

static inline size_t stack_table_in_use(const struct stack_table *table) {
    return table->count - table->vacant.count;
}

static inline bool stack_table_has_path(const struct stack_table *table, uint32_t path) {
    return path < table->first_at_path.count && table->first_at_path.items[path];
}

/* The place for its saved counters, which it is given if it has none. */
struct counters *stack_table_saved(struct stack_table *table, struct heap_stack *stack);

/* Blocks by class, in the order of snapshot/histogram.h. Counting the size comes before the block
 * is added to the stack's counters. */
int64_t *stack_table_full_histogram(struct stack_table *table, struct heap_stack *stack);
void stack_table_count_lifetime(struct stack_table *table, struct heap_stack *stack, unsigned class,
                                int64_t blocks);
/* Fills in the counts of the classes whose bits it returns. */
uint64_t stack_table_read_histogram(const struct stack_table *table, const struct heap_stack *stack,
                                    int64_t counts[HISTOGRAM_CLASSES]);

static INLINE void stack_table_count_size(struct stack_table *table, struct heap_stack *stack,
                                          unsigned class, int64_t blocks) {
    if (stack->histogram & HISTOGRAM_IS_FULL)
        table->histograms.items[stack->histogram - HISTOGRAM_IS_FULL].counts[class] += blocks;
    else if (UNLIKELY(class != stack->only_size_class) && stack->now.allocated_blocks)
        stack_table_full_histogram(table, stack)[class] += blocks;
    else
        stack->only_size_class = (uint8_t) class;
}
