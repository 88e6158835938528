#include "collector/model/libraries.h"
#include "protocol/records.h"

struct library {
    uint64_t link_map, start, end;
    struct block block; /* its link_map's */
    uint32_t stack;
};

static bool is_loaded(const struct library *library, const struct heap *heap) {
    struct block now;
    return live_table_find(&heap->live, library->link_map, &now) &&
           now.birth_ms == library->block.birth_ms && now.site == library->block.site;
}

void libraries_add(struct libraries *libraries, struct heap *heap, const struct paths *paths,
                   uint64_t link_map, uint64_t start, uint64_t end) {
    struct library added = {.link_map = link_map, .start = start, .end = end};
    if (start >= end || !live_table_find(&heap->live, link_map, &added.block))
        return;
    uint32_t path = heap->stacks.items[heap->sites.list.items[added.block.site].stack].path;
    if (path < STACK_FIRST_ID)
        return;
    /* Without its innermost frame, the path is not taken for that of the link_map itself. */
    added.stack = heap_stack_at(heap, paths_at(paths, path)->caller, ENTRY_NONE, 0);
    heap->stacks.items[added.stack].maker = MAKER_OF_LIBRARIES;
    size_t kept = 0;
    VEC_EACH (library, libraries->list)
        if (library->link_map != link_map && is_loaded(library, heap))
            libraries->list.items[kept++] = *library;
    libraries->list.count = kept;
    VEC_PUSH(libraries->list, added);
}

void libraries_list(const struct libraries *libraries, const struct heap *heap,
                    struct block_list *ranges) {
    VEC_EACH (library, libraries->list)
        if (is_loaded(library, heap))
            VEC_PUSH(*ranges, (struct placed_block){.address = library->start,
                                                    .size = library->end - library->start,
                                                    .origin = library->stack,
                                                    .is_inherited = library->block.birth_ms <
                                                                    heap->live.first_own_ms});
}
