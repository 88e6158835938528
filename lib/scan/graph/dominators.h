/* dominators.h: for each block, the nearest block that every path to it goes through. Freeing that
 * one would let go of it. */
#pragma once
#include "scan/graph/graph.h"

/* In place of a block: no block is on all its paths; no path leads to it. */
enum { ALL_ROOTS = NO_BLOCK, NO_PATH };

/* Paths start at the `entries`, and take firm edges alone. The caller frees the result. */
uint32_t *dominators_find(const struct graph *graph, const uint32_t *entries, size_t entry_count);
