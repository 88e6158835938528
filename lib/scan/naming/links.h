/* links.h: what each edge of a block means, by the block's shape. It sets the edges' ownership. */
#pragma once
#include "scan/naming/block_types.h"

/* The caller sets the first four, and zeroes the rest. */
struct linker {
    struct graph *graph;
    struct shapes *shapes;
    struct block_types *types;
    const struct objects *objects; /* may be NULL */
    VEC(struct extent { uint32_t block, bytes; })
    extents; /* of the vectors that have spare room */
    struct index extent_index;
    uint32_t offset_labels[LARGEST_STRUCT_BYTES / 8];
};

/* Goes through the edges of one block that lead to blocks. */
struct link_walk {
    struct edge *edge; /* the one that links_next has just reached */
    struct link link;  /* what `edge` means */
    struct linker *linker;
    uint32_t block, shape;
    struct edge *next, *end;
    uint64_t size, offset, extent;
    bool has_offsets;
};

struct link_walk links_of(struct linker *linker, uint32_t block, uint32_t shape);
bool links_next(struct link_walk *walk);
/* The latest link's label: its offset, if no type names it. */
uint32_t links_label(const struct link_walk *walk);

enum ownership links_ownership(struct link link, uint64_t into);
/* Two words in a row point that far into one block, the first by `link`. If they are a vector's
 * start and end, what lies beyond in the block is stale. */
void links_note_pair(struct linker *linker, struct link link, uint32_t block, uint64_t first,
                     uint64_t second);
void linker_release(struct linker *linker);
