/* dominators.h: for each block, the nearest block that every path to it goes through. Freeing that
 * one would let go of it. */
#pragma once
#include "scan/graph/graph.h"

enum {
    ALL_ROOTS = NO_BLOCK, /* in place of a dominator: no block is on all the paths */
    NO_PATH,              /* in place of a dominator: no path leads to the block */
};

/* Paths start at the `entries`, and take only edges that surely own. The caller frees the
 * result. */
uint32_t *dominators_find(const struct graph *graph, const uint32_t *entries, size_t entry_count);
