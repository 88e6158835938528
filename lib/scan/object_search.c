#include "scan/object_search.h"

#include "scan/graph/references.h"
#include "snapshot/holders.h"
#include "snapshot/languages.h"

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
    if (reader->find_objects(&source, &scan->objects))
        return;
    objects_release(&scan->objects);
    snapshot_add_message(
        snapshot, NOTE_UNREAD_OBJECTS,
        "%s's objects cannot be read, as its version or build is not known. The holders "
        "are those of C, and say nothing of its variables",
        reader->name);
}

struct named_roots {
    struct named_root *items;
    size_t count, capacity;
};

static void add_variables(const struct namer *namer, struct named_roots *named) {
    struct graph *graph = namer->graph;
    struct objects *objects = namer->objects;
    size_t kept = 0;
    VEC_EACH (root, objects->roots) {
        graph_add_root(graph, PLACE_IN_INTERPRETER, root->address);
        if (graph->roots.count == named->count)
            continue;
        struct link link = {.kind = LINK_REFERENCE,
                            .label =
                                shapes_add_text(namer->shapes, objects_text(objects, root->label))};
        VEC_PUSH(*named,
                 (struct named_root){.holder = holder_add(namer->images->names, root->holder),
                                     .link = link,
                                     .distance = root->cost});
        objects->roots.items[kept++] = *root;
    }
    objects->roots.count = kept;
}

static void drop_cut_roots(struct graph *graph, struct named_roots *named) {
    named->count = 0;
    for (size_t i = 0; i < graph->roots.count; i++) {
        if (graph->roots.items[i].to == NO_BLOCK)
            continue;
        graph->roots.items[named->count] = graph->roots.items[i];
        named->items[named->count++] = named->items[i];
    }
    graph->roots.count = named->count;
}

/* Any other root is a better holder. */
static void add_last_resort(const struct namer *namer, struct named_roots *named, const char *name,
                            const uint32_t *blocks, size_t count) {
    struct holder holder = {
        .kind = ROOT_MAPPING, .name = name, .language = namer->objects->language};
    for (size_t i = 0; i < count; i++) {
        VEC_PUSH(namer->graph->roots,
                 (struct root){.place = PLACE_IN_INTERPRETER, .to = blocks[i]});
        VEC_PUSH(*named, (struct named_root){.holder = holder_add(namer->images->names, holder),
                                             .rank = RANK_OF_LIBRARY,
                                             .link = {.kind = LINK_PLAIN}});
    }
}

struct named_root *object_search_settle_roots(const struct namer *namer,
                                              struct named_root *native) {
    struct graph *graph = namer->graph;
    struct named_roots named = {native, graph->roots.count, graph->roots.count};
    add_variables(namer, &named);
    references_cut_false_edges(graph, namer->objects);
    drop_cut_roots(graph, &named);
    struct unrooted_blocks unrooted = references_find_unrooted(graph, namer->objects);
    add_last_resort(namer, &named, "classes, modules and immortal objects",
                    unrooted.never_freed.items, unrooted.never_freed.count);
    add_last_resort(namer, &named, LANGUAGE_GARBAGE, unrooted.garbage.items,
                    unrooted.garbage.count);
    VEC_FREE(unrooted.never_freed);
    VEC_FREE(unrooted.garbage);
    return named.items;
}
