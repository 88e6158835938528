/* graph.h: the live blocks of one moment, what points to each from another block, and what does
 * from outside them. Empty when zeroed. */
#pragma once
#include "base/block_list.h"
#include "heaps/objects.h"
#include "remote/pointer_map.h"

enum {
    GRAPH_BLOCK_LIMIT = (1 << 28) - 2,
    /* In place of a block, in an edge that only bridges a long gap. */
    NO_BLOCK = GRAPH_BLOCK_LIMIT,
    /* In place of a block, where a block's first word points into a module, as to a vtable. */
    TO_MODULE,
    INTO_FAR = (1 << 24) - 1,
    GRAPH_SIZE_BITS = 38,
    SPLINTER_BYTES = 16,
};

struct graph_block {
    uint64_t size : GRAPH_SIZE_BITS;
    uint64_t stack : 26; /* in the snapshot of the same moment */
};

/* What an edge says of who holds its target. Only types can tell; until then all surely own. */
enum ownership {
    OWNS_SURELY,
    OWNS_PERHAPS, /* it may be chance, or a stale word */
    OWNS_NOT,     /* a weak pointer, or one in a vector's spare room */
};

/* What the patterns of all edges say of one: see evidence.c. */
enum evidence {
    EVIDENCE_REGULAR,
    EVIDENCE_KIN,       /* regular, and to a block of its own kind */
    EVIDENCE_RARE,      /* as the one pointer to a container is */
    EVIDENCE_ODD_PLACE, /* like blocks have no pointer where it is, or where it leads */
    EVIDENCE_STRAY,     /* rare, and into the middle of a structure */
};

struct edge {
    uint64_t to : 28;
    uint64_t into : 24; /* the offset in the target, up to INTO_FAR; for TO_MODULE, see `tables` */
    uint64_t gap : 7;   /* in words, from the block's last edge or its start */
    uint64_t ownership : 2;
    uint64_t evidence : 3;
};

/* A root's place is its address, or this plus its thread's number among the frozen ones. */
#define PLACE_IN_REGISTERS (1ULL << 63)
#define PLACE_IN_INTERPRETER UINT64_MAX /* of a root that a heap reader has named */

struct root {
    uint64_t place;
    uint32_t to;
    uint32_t into : 24;
    uint32_t evidence : 3;
};

struct graph {
    struct address_list addresses; /* of the blocks, in order */
    VEC(struct graph_block) blocks;
    VEC(struct root) roots; /* in order of place */
    uint32_t *first_edges;  /* by block, and one more: its edges run to the next block's first */
    struct edge *edges;
    /* A bit by block, or NULL: it is SPLINTER_BYTES larger than its like, by malloc's chance. */
    uint8_t *are_rounded;
    struct address_list tables; /* what edges TO_MODULE point to, by their `into` */
    VEC(struct block_group {
        uint64_t address;
        size_t first;
    })
    groups;
    uint32_t
        *group_hints; /* by the low bits of a zone's number: one of its groups, if it has any */
    size_t hint_mask;
};

/* For speed, before the first block: about so many are to come. */
void graph_reserve(struct graph *graph, size_t block_count);
/* In rising order of address; then graph_end_blocks. False if it is out of order, or one too many.
 */
bool graph_add_block(struct graph *graph, struct placed_block block);
void graph_end_blocks(struct graph *graph);

/* The last block that starts at or before `address`, or NO_BLOCK. It needs the addresses. */
uint32_t graph_block_before(const struct graph *graph, uint64_t address);
/* Adds a root, if `value` points into a block. It needs the addresses. */
void graph_add_root(struct graph *graph, uint64_t place, uint64_t value);

/* Drops all the windows of `map` but the modules'. False if there are more than 4 billion.
 * `objects` says which words hold nothing, and may be NULL. */
bool graph_add_edges(struct graph *graph, struct pointer_map *map, const struct layout *layout,
                     const struct objects *objects);
void graph_drop_addresses(struct graph *graph);
void graph_release(struct graph *graph);

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares `edge` */
#define GRAPH_EACH_EDGE(name, graph, block)                                                        \
    for (struct edge *name = (graph)->edges + (graph)->first_edges[block],                         \
                     *name##_end = (graph)->edges + (graph)->first_edges[(block) + 1];             \
         name < name##_end; name++)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline bool edge_has_block(const struct edge *edge) {
    return edge->to < NO_BLOCK;
}

/* The size that the block's like have. */
static inline uint64_t graph_usual_size(const struct graph *graph, uint32_t block) {
    bool is_rounded = graph->are_rounded && graph->are_rounded[block / 8] >> block % 8 & 1;
    return graph->blocks.items[block].size - (is_rounded ? SPLINTER_BYTES : 0);
}

/* For prefetching in a pass over all edges: the block of the one that is `distance` further on, or
 * 0. */
static inline uint32_t graph_block_ahead(const struct graph *graph, const struct edge *edge,
                                         size_t distance) {
    size_t at = (size_t)(edge - graph->edges) + distance;
    if (at >= graph->first_edges[graph->blocks.count] || !edge_has_block(&graph->edges[at]))
        return 0;
    return graph->edges[at].to;
}
