/* namer.h: what all the steps that name roots and blocks share. */
#pragma once
#include "scan/graph/roots.h"
#include "scan/naming/block_types.h"

/* Lower ones make better holders. */
enum root_rank {
    RANK_GLOBAL,
    RANK_UNNAMED_GLOBAL,
    RANK_LOCAL,
    RANK_OF_LIBRARY,
    RANK_ANONYMOUS,
    ROOT_RANKS
};

/* What naming draws on. It adds the holders to `images->names`. */
struct namer {
    struct graph *graph;
    const struct stopped_process *process;
    const struct block_list *mappings; /* the direct ones, in order, with their stacks */
    struct images *images;
    struct objects *objects; /* NULL unless an interpreter's were read */
    struct shapes *shapes;
    struct block_types *types;
};
