/* An object counts its references, so words that merely look like them can be checked:
 *
 *     list --holds--> A (count 1) <-- stale word         the list accounts for the count: cut the
 * word C variable ---> B (count 1)                        nothing else does: believe it
 *
 * The counts also tell two kinds of unreached objects apart. If all the references to a group come
 * from within it, it is garbage that the collector will free. If one is found nowhere, it has
 * leaked.
 *
 * Invariant: a word is cut only if sure references account for its target's whole count. */
#include "scan/graph/references.h"

enum { PREFETCH_EDGES = 16, LINK_BYTES = 16 };
enum mark { UNMARKED, REACHED, UNDER_OBJECT, LEAKED };

/* Whether the word is to an object itself, with or without a tag. */
static bool is_reference(const struct object_shape *target, uint64_t into) {
    return target && !target->is_part && into - target->start < 8;
}

static void count_reference(const struct objects *objects, uint32_t *counts, uint32_t to,
                            uint64_t into) {
    if (is_reference(objects_shape_of(objects, to), into))
        counts[to]++;
}

static uint32_t *count_sure_references(const struct graph *graph, const struct objects *objects) {
    uint32_t *counts = must_calloc(graph->blocks.count, sizeof *counts);
    for (uint32_t block = 0; block < graph->blocks.count; block++) {
        uint64_t position = 0;
        GRAPH_EACH_EDGE (edge, graph, block) {
            uint32_t soon = graph_block_ahead(graph, edge, PREFETCH_EDGES);
            __builtin_prefetch(&counts[soon]);
            __builtin_prefetch(&objects->blocks[soon]);
            position += edge->gap;
            if (edge_has_block(edge) &&
                objects_word(objects, block, position).meaning == WORD_HOLDS)
                count_reference(objects, counts, edge->to, edge->into);
        }
    }
    const struct root *first = graph->roots.items + graph->roots.count - objects->roots.count;
    for (size_t i = 0; i < objects->roots.count; i++)
        if (objects->roots.items[i].is_counted)
            count_reference(objects, counts, first[i].to, first[i].into);
    return counts;
}

/* Of a word that is not sure to hold. A part has its owner, and the collector's links lead to just
 * before an object. */
static bool is_false(const struct objects *objects, const uint32_t *counts, uint32_t to,
                     uint64_t into) {
    const struct object_shape *target = objects_shape_of(objects, to);
    if (!target)
        return false;
    return target->is_part || into + LINK_BYTES == target->start ||
           counts[to] >= objects->blocks[to].references;
}

void references_cut_false_edges(struct graph *graph, const struct objects *objects) {
    uint32_t *counts = count_sure_references(graph, objects);
    for (uint32_t block = 0; block < graph->blocks.count; block++) {
        uint64_t position = 0;
        GRAPH_EACH_EDGE (edge, graph, block) {
            position += edge->gap;
            if (edge_has_block(edge) &&
                objects_word(objects, block, position).meaning != WORD_HOLDS &&
                is_false(objects, counts, edge->to, edge->into))
                edge->to = NO_BLOCK;
        }
    }
    for (size_t i = 0; i < graph->roots.count - objects->roots.count; i++) {
        struct root *root = &graph->roots.items[i];
        if (is_false(objects, counts, root->to, root->into))
            root->to = NO_BLOCK;
    }
    free(counts);
}

struct marker {
    struct graph *graph;
    uint8_t *marks;
    VEC(uint32_t) pending;
};

/* Changes the mark of the block, and of all that it leads to, from `old` to `new`. */
static bool spread(struct marker *marker, uint32_t block, enum mark old, enum mark new) {
    if (marker->marks[block] != old)
        return false;
    marker->marks[block] = (uint8_t) new;
    VEC_PUSH(marker->pending, block);
    while (marker->pending.count) {
        uint32_t from = marker->pending.items[--marker->pending.count];
        GRAPH_EACH_EDGE (edge, marker->graph, from) {
            if (edge_has_block(edge) && marker->marks[edge->to] == old) {
                marker->marks[edge->to] = (uint8_t) new;
                VEC_PUSH(marker->pending, edge->to);
            }
        }
    }
    return true;
}

/* By block: the references to it from unreached blocks. */
static uint32_t *count_and_cut_off(struct marker *marker, const struct objects *objects) {
    struct graph *graph = marker->graph;
    uint32_t *counts = must_calloc(graph->blocks.count, sizeof *counts);
    for (uint32_t block = 0; block < graph->blocks.count; block++) {
        if (marker->marks[block] == REACHED)
            continue;
        GRAPH_EACH_EDGE (edge, graph, block) {
            if (edge_has_block(edge) && marker->marks[edge->to] == REACHED)
                edge->to = NO_BLOCK;
            else if (edge_has_block(edge))
                count_reference(objects, counts, edge->to, edge->into);
        }
    }
    return counts;
}

static void mark_leaks(struct marker *marker, const struct objects *objects) {
    const struct graph *graph = marker->graph;
    uint32_t *counts = count_and_cut_off(marker, objects);
    for (uint32_t block = 0; block < graph->blocks.count; block++)
        if (objects->blocks[block].references)
            spread(marker, block, UNMARKED, UNDER_OBJECT);
    for (uint32_t block = 0; block < graph->blocks.count; block++) {
        uint32_t references = objects->blocks[block].references;
        if (references != UNCOUNTED && references > counts[block])
            spread(marker, block, UNDER_OBJECT, LEAKED);
        if (marker->marks[block] != UNMARKED)
            continue;
        GRAPH_EACH_EDGE (edge, graph, block) /* a lost block keeps its objects for ever */
            if (edge_has_block(edge))
                spread(marker, edge->to, UNDER_OBJECT, LEAKED);
    }
    free(counts);
    for (uint32_t block = 0; block < graph->blocks.count; block++) {
        if (marker->marks[block] != UNDER_OBJECT)
            continue;
        GRAPH_EACH_EDGE (edge, graph, block)
            if (edge_has_block(edge) && marker->marks[edge->to] == LEAKED)
                edge->to = NO_BLOCK;
    }
}

struct unrooted_blocks references_find_unrooted(struct graph *graph,
                                                const struct objects *objects) {
    struct marker marker = {.graph = graph, .marks = must_calloc(graph->blocks.count, 1)};
    struct unrooted_blocks found = {0};
    VEC_EACH (root, graph->roots)
        spread(&marker, root->to, UNMARKED, REACHED);
    for (uint32_t block = 0; block < graph->blocks.count; block++)
        if (objects->blocks[block].references == NEVER_FREED &&
            spread(&marker, block, UNMARKED, REACHED))
            VEC_PUSH(found.never_freed, block);
    mark_leaks(&marker, objects);
    for (uint32_t block = 0; block < graph->blocks.count; block++)
        if (objects->blocks[block].references && spread(&marker, block, UNDER_OBJECT, REACHED))
            VEC_PUSH(found.garbage, block);
    free(marker.marks);
    VEC_FREE(marker.pending);
    return found;
}
