/* root_names.h: which variable, frame or mapping each root of a graph is in. */
#pragma once
#include "scan/graph/roots.h"
#include "scan/naming/block_types.h"

/* Lower ones make better holders. */
enum root_rank { RANK_GLOBAL, RANK_UNNAMED_GLOBAL, RANK_LOCAL, RANK_ANONYMOUS, ROOT_RANKS };

struct named_root {
    uint32_t holder;
    enum root_rank rank;
    struct link link;
    uint32_t distance; /* of a local variable from its thread's outermost frame */
};

/* What naming draws on. It adds the holders to `images->names`. */
struct namer {
    struct graph *graph;
    const struct stopped_process *process;
    const struct block_list *mappings; /* the direct ones, in order, with their stacks */
    struct images *images;
    struct shapes *shapes;
    struct block_types *types;
};

/* One for each root; the caller frees them. It needs the graph's addresses and the whole pointer
 * map, and adds roots for the thread-local variables that are in blocks. */
struct named_root *root_names_find(const struct namer *namer);
