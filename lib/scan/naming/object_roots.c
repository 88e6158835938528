#include "scan/naming/object_roots.h"

#include "scan/graph/references.h"
#include "snapshot/holders.h"
#include "snapshot/languages.h"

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

struct named_root *object_roots_settle(const struct namer *namer, struct named_root *native) {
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
