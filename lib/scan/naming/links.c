#include "scan/naming/links.h"

#include <stdio.h>

enum ownership links_ownership(struct link link, uint64_t into) {
    if (link.kind == LINK_WEAK || link.kind == LINK_IDLE)
        return OWNS_NOT;
    if (link.kind == LINK_NODE) /* a list's last node points into the container itself */
        return into ? OWNS_NOT : OWNS_SURELY;
    if (link.kind == LINK_DATA || link.is_spare)
        return OWNS_PERHAPS;
    if (into && (link.kind == LINK_UNTYPED || link.kind == LINK_OWNING))
        return OWNS_PERHAPS;
    return OWNS_SURELY;
}

void links_note_pair(struct linker *linker, struct link link, uint32_t block, uint64_t first,
                     uint64_t bytes) {
    const uint32_t *first_edges = linker->graph->first_edges;
    if (!(link.starts_vector || (link.kind == LINK_UNTYPED && !first && bytes)) ||
        bytes == INTO_FAR || first_edges[block] == first_edges[block + 1])
        return;
    index_add(&linker->extent_index, hash_mix(0, block), (uint32_t)linker->extents.count);
    VEC_PUSH(linker->extents, (struct extent){block, (uint32_t)bytes});
}

/* Two words in a row that point to blocks of one stack are more likely an array than a struct. */
static bool looks_like_struct(const struct graph *graph, uint32_t block) {
    if (graph->blocks.items[block].size > LARGEST_STRUCT_BYTES)
        return false;
    uint64_t own_stack = graph->blocks.items[block].stack;
    uint64_t last_stack = UINT64_MAX;
    uint32_t last = NO_BLOCK;
    GRAPH_EACH_EDGE (edge, graph, block) {
        if (!edge_has_block(edge) || edge->into || edge->to == last)
            continue;
        last = edge->to;
        uint64_t stack =
            edge->evidence == EVIDENCE_KIN ? own_stack : graph->blocks.items[last].stack;
        if (stack == last_stack && stack != own_stack)
            return false;
        last_stack = stack;
    }
    return true;
}

struct link_walk links_of(struct linker *linker, uint32_t block, uint32_t shape) {
    const struct graph *graph = linker->graph;
    struct link_walk walk = {.linker = linker,
                             .block = block,
                             .shape = shape,
                             .next = graph->edges + graph->first_edges[block],
                             .end = graph->edges + graph->first_edges[block + 1],
                             .size = block_types_size(linker->types, block, shape),
                             .extent = UINT64_MAX};
    if (objects_shape_of(linker->objects, block))
        return walk;
    const struct shape *known = shapes_at(linker->shapes, shape);
    if (known->form == FORM_ARRAY || !known->element)
        INDEX_EACH (id, &linker->extent_index, hash_mix(0, block))
            if (linker->extents.items[id].block == block)
                walk.extent = linker->extents.items[id].bytes;
    walk.has_offsets =
        !known->element && known->form <= FORM_ONE && looks_like_struct(graph, block);
    return walk;
}

/* For a link that lies past a vector's end. A block with no type only looks like a vector. */
static enum link_kind kind_past_extent(const struct link_walk *walk) {
    if (walk->link.kind == LINK_UNTYPED && !shapes_at(walk->linker->shapes, walk->shape)->element)
        return LINK_DATA;
    return LINK_IDLE;
}

/* False unless either end is an interpreter's. The counts of references have then vouched for the
 * edge, or it leads to the start of a block that its object has made. */
static bool link_objects(struct link_walk *walk) {
    const struct objects *objects = walk->linker->objects;
    struct edge *edge = walk->edge;
    bool is_to_object = objects_shape_of(objects, edge->to);
    if (is_to_object)
        edge->evidence = EVIDENCE_REGULAR;
    if (!objects_shape_of(objects, walk->block)) {
        if (!is_to_object || walk->shape)
            return false;
        walk->link = (struct link){.kind = LINK_PLAIN};
    } else {
        uint32_t label = objects_word(objects, walk->block, walk->offset / 8).label;
        walk->link =
            (struct link){.kind = is_to_object || !edge->into ? LINK_REFERENCE : LINK_UNTYPED,
                          .label = block_types_text(walk->linker->types, label)};
    }
    edge->ownership = edge->to == walk->block ? OWNS_NOT : links_ownership(walk->link, edge->into);
    return true;
}

bool links_next(struct link_walk *walk) {
    const struct graph *graph = walk->linker->graph;
    while (walk->next < walk->end) {
        struct edge *edge = walk->edge = walk->next++;
        walk->offset += (uint64_t)edge->gap * 8;
        if (!edge_has_block(edge))
            continue;
        if (walk->linker->objects && link_objects(walk))
            return true;
        if (walk->shape)
            walk->link = shapes_link(walk->linker->shapes, walk->shape, walk->size, walk->offset,
                                     graph->blocks.items[edge->to].size);
        else
            walk->link = (struct link){.kind = LINK_UNTYPED};
        if (walk->offset >= walk->size) /* what malloc added to a block of a known type */
            walk->link = (struct link){.kind = LINK_DATA};
        else if (walk->offset >= walk->extent)
            walk->link.kind = kind_past_extent(walk);
        else if (walk->next < walk->end && walk->next->gap == 1 && walk->next->to == edge->to)
            links_note_pair(walk->linker, walk->link, edge->to, edge->into, walk->next->into);
        /* A short string points into its own block. Only a count makes that a cycle. */
        if (edge->to == walk->block && walk->link.kind != LINK_COUNTED)
            edge->ownership = OWNS_NOT;
        else
            edge->ownership = links_ownership(walk->link, edge->into);
        return true;
    }
    return false;
}

uint32_t links_label(const struct link_walk *walk) {
    if (!walk->has_offsets)
        return walk->link.label;
    uint32_t *label = &walk->linker->offset_labels[walk->offset / 8];
    if (!*label) {
        char text[24];
        snprintf(text, sizeof text, "+0x%x", (unsigned)walk->offset);
        *label = shapes_add_text(walk->linker->shapes, text);
    }
    return *label;
}

void linker_release(struct linker *linker) {
    VEC_FREE(linker->extents);
    index_release(&linker->extent_index);
}
