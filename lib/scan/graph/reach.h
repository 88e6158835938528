/* reach.h: which blocks of a graph can be reached from its roots, by edges of any ownership. */
#pragma once
#include "scan/graph/graph.h"
#include "snapshot/snapshot.h"

enum reach { REACH_UNKNOWN, REACH_ROOTED, REACH_LOST_DIRECTLY, REACH_LOST_INDIRECTLY };

/* Adds the lost blocks to their stacks' figures, and to the lost groups. Returns each block's
 * reach, which the caller frees. */
uint8_t *reach_count(const struct graph *graph, struct snapshot *snapshot);
