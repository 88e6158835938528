/* references.h: what an interpreter's counts of references say of the graph. */
#pragma once
#include "heaps/objects.h"
#include "scan/graph/graph.h"

/* Cuts the edges and roots that the counts rule out: a root is then to NO_BLOCK. The graph's last
 * roots must be those of `objects`, in their order. */
void references_cut_false_edges(struct graph *graph, const struct objects *objects);

/* The blocks that no root reaches, and that are no leak. The others are reached from these. */
struct unrooted_blocks {
    VEC(uint32_t) never_freed, garbage;
};
/* The caller frees both lists. It cuts the edges from those blocks to the ones that were reached.
 */
struct unrooted_blocks references_find_unrooted(struct graph *graph, const struct objects *objects);
