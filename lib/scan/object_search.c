#include "scan/object_search.h"

struct searcher {
    const struct scan *scan;
    const struct known_ranges *modules;
};

static uint64_t block_size(void *context, uint32_t block) {
    return ((const struct searcher *)context)->scan->graph.blocks.items[block].size;
}

static uint32_t block_at(void *context, uint64_t address) {
    const struct graph *graph = &((const struct searcher *)context)->scan->graph;
    uint32_t block = graph_block_before(graph, address);
    if (block == NO_BLOCK ||
        address - graph->addresses.items[block] >= graph->blocks.items[block].size)
        return NOT_A_BLOCK;
    return block;
}

static uint64_t find_variable(void *context, const char *name, size_t copy) {
    const struct searcher *searcher = context;
    VEC_EACH (module, *searcher->modules) {
        struct image *image = images_find(searcher->scan->images, module->start);
        uint64_t address =
            image ? symbol_table_look_up(resolver_elf(image_resolver(image)), name) : 0;
        if (address && !copy--)
            return image->module.bias + address;
    }
    return 0;
}

static const char *find_in_file(void *context, uint64_t address, size_t *left) {
    return images_find_in_file(((const struct searcher *)context)->scan->images, address, left);
}

static void count_reusable_bytes(const struct scan *scan, struct snapshot *snapshot) {
    enum { LARGEST_REUSED_BYTES = 256 };
    for (uint32_t number = 0; number < scan->graph.blocks.count; number++) {
        const struct object_shape *shape = objects_shape_of(&scan->objects, number);
        struct graph_block block = scan->graph.blocks.items[number];
        if (shape && shape->is_reusable && block.size <= LARGEST_REUSED_BYTES)
            snapshot->stacks.items[block.stack].figures[REUSABLE_BYTES] += (int64_t)block.size;
    }
    snapshot->has_figures |= 1U << REUSABLE_BYTES;
    snapshot_sum(snapshot);
}

void object_search_find(struct scan *scan, const struct heap_reader *reader,
                        const struct known_ranges *modules, struct snapshot *snapshot) {
    struct object_source source = {.remote = scan->remote,
                                   .process = &scan->process,
                                   .addresses = scan->graph.addresses.items,
                                   .block_count = (uint32_t)scan->graph.blocks.count,
                                   .block_size = block_size,
                                   .block_at = block_at,
                                   .find_variable = find_variable,
                                   .find_in_file = find_in_file,
                                   .context = &(struct searcher){scan, modules}};
    if (reader->find_objects(&source, &scan->objects)) {
        if (!snapshot_knows(snapshot, FACT_UNRECORDED_BYTES))
            count_reusable_bytes(scan, snapshot);
        return;
    }
    objects_release(&scan->objects);
    snapshot_add_message(snapshot, NOTE_UNREAD_OBJECTS,
                         "%s's objects cannot be read, as it has not been started, or its version "
                         "or build is not known. The holders "
                         "are those of C, and say nothing of its variables",
                         reader->name);
}
