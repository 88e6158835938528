#include "collector/control/process_layout.h"
#include "heaps/heaps.h"

/* Volatile: the program may change it, so each field is read once. */
static void add_owned(struct known_ranges *ranges, const volatile struct owned_range *shared) {
    static const enum owner owners[] = {[RANGE_OF_TRACER] = OWNER_TRACER,
                                        [RANGE_OF_ALLOCATOR] = OWNER_ALLOCATOR,
                                        [RANGE_OF_ALLOCATOR_MODULE] = OWNER_ALLOCATOR_MODULE,
                                        [RANGE_OF_LIBC_MODULE] = OWNER_LIBC_MODULE};
    struct owned_range range = {
        .start = shared->start, .bytes = shared->bytes, .owner = shared->owner};
    uint64_t page = (uint64_t)getpagesize();
    if (range.owner != RANGE_OF_NOBODY && range.owner < COUNT_OF(owners) &&
        range.start <= RECORD_VALUE_MASK)
        VEC_PUSH(*ranges,
                 (struct known_range){.start = range.start & -page,
                                      .end = (range.start + range.bytes + page - 1) & -page,
                                      .owner = owners[range.owner]});
}

struct layout_knowledge process_layout_knowledge(const struct merge *merge) {
    struct process *process = merge->process;
    struct layout_knowledge knowledge = {.tracer_inode = process->program.pool_inode};
    for (uint32_t i = 0; i < process->block->owned_range_count && i < OWNED_RANGE_LIMIT; i++)
        add_owned(&knowledge.owned, &process->block->owned_ranges[i]);
    VEC_EACH (reader, merge->readers)
        for (size_t i = 0; i < COUNT_OF((*reader)->ring->owned_ranges); i++)
            add_owned(&knowledge.owned, &(*reader)->ring->owned_ranges[i]);
    VEC_SORT(knowledge.owned, known_range_order);
    struct mapping_list direct = mappings_list(&merge->model->mappings);
    VEC_EACH (mapping, direct)
        VEC_PUSH(knowledge.direct,
                 (struct known_range){.start = mapping->start, .end = mapping->end});

    VEC_FREE(direct);
    return knowledge;
}

struct layout process_layout_read(const struct merge *merge) {
    struct layout_knowledge knowledge = process_layout_knowledge(merge);
    struct layout layout = heaps_read_layout(&merge->process->remote, &knowledge);
    merge->process->program.had_second_libc |= layout.has_second_libc;
    layout_knowledge_release(&knowledge);
    return layout;
}
