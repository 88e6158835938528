#include "collector/model/stack_table.h"

#include <string.h>

enum { LIFETIME_BITS = 4, LIFETIME_MASK = (1 << LIFETIME_BITS) - 1 };
_Static_assert(sizeof(struct heap_stack) == 64, "a stack is the size of a cache line");

static bool is_stack(const struct heap_stack *stack, const struct heap_stack *wanted) {
    return stack->path == wanted->path && stack->entry_point == wanted->entry_point &&
           stack->named_heap == wanted->named_heap;
}

/* Nearly every path has one stack, and new paths come in order, so an array does for most. */
static void enter(struct stack_table *table, uint32_t id) {
    uint32_t path = table->items[id].path;
    while (table->first_at_path.count <= path)
        VEC_PUSH(table->first_at_path, 0);
    if (table->first_at_path.items[path])
        index_add(&table->others_by_path, hash_mix(table->items[id].named_heap, path), id);
    else
        table->first_at_path.items[path] = id + 1;
}

uint32_t stack_table_find_or_add(struct stack_table *table, uint32_t path, enum entry_point entry,
                                 uint16_t named_heap, bool *is_new) {
    struct heap_stack wanted = {
        .path = path, .entry_point = (uint8_t)entry, .named_heap = named_heap};
    *is_new = false;
    if (stack_table_has_path(table, path)) {
        uint32_t first = table->first_at_path.items[path] - 1;
        if (is_stack(&table->items[first], &wanted))
            return first;
        INDEX_EACH (id, &table->others_by_path, hash_mix(named_heap, path))
            if (is_stack(&table->items[id], &wanted))
                return id;
    }
    uint32_t id;
    if (table->vacant.count)
        id = table->vacant.items[--table->vacant.count];
    else
        id = (uint32_t)table->count++;
    VEC_RESERVE(*table, table->count);
    table->items[id] = wanted;
    enter(table, id);
    *is_new = true;
    return id;
}

void stack_table_remove(struct stack_table *table, uint32_t id) {
    struct heap_stack *stack = &table->items[id];
    if (stack->saved)
        VEC_PUSH(table->spare_saved, stack->saved - 1);
    if (stack->histogram & HISTOGRAM_IS_FULL)
        VEC_PUSH(table->spare_histograms, stack->histogram - HISTOGRAM_IS_FULL);
    *stack = (struct heap_stack){.path = STACK_VACANT};
    VEC_PUSH(table->vacant, id);
}

void stack_table_renumber_paths(struct stack_table *table, const uint32_t *numbers) {
    table->first_at_path.count = 0;
    index_release(&table->others_by_path);
    for (uint32_t id = 0; id < table->count; id++) {
        if (table->items[id].path != STACK_VACANT) {
            table->items[id].path = numbers[table->items[id].path];
            enter(table, id);
        }
    }
}

size_t stack_table_bytes(const struct stack_table *table) {
    return stack_table_in_use(table) * sizeof *table->items +
           (table->saved.count - table->spare_saved.count) * sizeof *table->saved.items +
           (table->histograms.count - table->spare_histograms.count) *
               sizeof *table->histograms.items +
           table->first_at_path.count * sizeof *table->first_at_path.items +
           index_bytes(&table->others_by_path);
}

void stack_table_release(struct stack_table *table) {
    VEC_FREE(table->saved);
    VEC_FREE(table->histograms);
    VEC_FREE(table->first_at_path);
    index_release(&table->others_by_path);
    VEC_FREE(table->vacant);
    VEC_FREE(table->spare_saved);
    VEC_FREE(table->spare_histograms);
    VEC_FREE(*table);
}

NOINLINE struct counters *stack_table_saved(struct stack_table *table, struct heap_stack *stack) {
    if (!stack->saved) {
        if (table->spare_saved.count)
            stack->saved = 1 + table->spare_saved.items[--table->spare_saved.count];
        else
            stack->saved = 1 + (uint32_t)table->saved.count++;
        VEC_RESERVE(table->saved, table->saved.count);
        table->saved.items[stack->saved - 1] = (struct counters){0};
    }
    return &table->saved.items[stack->saved - 1];
}

static unsigned shift_of(unsigned lifetime_class) {
    return (lifetime_class - SIZE_CLASSES - 1) * LIFETIME_BITS;
}

NOINLINE int64_t *stack_table_full_histogram(struct stack_table *table, struct heap_stack *stack) {
    if (!(stack->histogram & HISTOGRAM_IS_FULL)) {
        struct full_histogram full = {0};
        full.counts[stack->only_size_class] = stack->now.allocated_blocks;
        for (unsigned class = SIZE_CLASSES + 1; class < HISTOGRAM_CLASSES; class ++)
            full.counts[class] = stack->histogram >> shift_of(class) & LIFETIME_MASK;
        uint32_t number;
        if (table->spare_histograms.count)
            number = table->spare_histograms.items[--table->spare_histograms.count];
        else
            number = (uint32_t)table->histograms.count++;
        VEC_RESERVE(table->histograms, table->histograms.count);
        table->histograms.items[number] = full;
        stack->histogram = HISTOGRAM_IS_FULL | number;
    }
    return table->histograms.items[stack->histogram - HISTOGRAM_IS_FULL].counts;
}

void stack_table_count_lifetime(struct stack_table *table, struct heap_stack *stack, unsigned class,
                                int64_t blocks) {
    if (!(stack->histogram & HISTOGRAM_IS_FULL) &&
        (stack->histogram >> shift_of(class) & LIFETIME_MASK) + blocks <= LIFETIME_MASK)
        stack->histogram += (uint32_t)blocks << shift_of(class);
    else
        stack_table_full_histogram(table, stack)[class] += blocks;
}

uint64_t stack_table_read_histogram(const struct stack_table *table, const struct heap_stack *stack,
                                    int64_t counts[HISTOGRAM_CLASSES]) {
    if (stack->entry_point == ENTRY_NONE)
        return 0;
    bool is_full = stack->histogram & HISTOGRAM_IS_FULL;
    uint64_t classes = 0;
    if (is_full) {
        memcpy(counts, &table->histograms.items[stack->histogram - HISTOGRAM_IS_FULL],
               sizeof(struct full_histogram));
        for (unsigned class = 0; class < SIZE_CLASSES; class ++)
            classes |= (uint64_t)(counts[class] != 0) << class;
    } else {
        counts[stack->only_size_class] = stack->now.allocated_blocks;
        classes = (uint64_t)(stack->now.allocated_blocks != 0) << stack->only_size_class;
    }
    counts[SIZE_CLASSES] = stack->now.allocated_blocks - stack->now.live_blocks;
    for (unsigned class = SIZE_CLASSES + 1; stack->histogram && class < HISTOGRAM_CLASSES;
         class ++) {
        if (!is_full)
            counts[class] = stack->histogram >> shift_of(class) & LIFETIME_MASK;
        counts[SIZE_CLASSES] -= counts[class];
        classes |= (uint64_t)(counts[class] != 0) << class;
    }
    return classes | (uint64_t)(counts[SIZE_CLASSES] != 0) << SIZE_CLASSES;
}
