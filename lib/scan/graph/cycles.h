/* cycles.h: finds the groups of blocks that keep each other alive, and that nothing else holds. */
#pragma once
#include "scan/graph/graph.h"

struct cycles {
    VEC(uint32_t) members;
    VEC(size_t) ends; /* of each cycle's members */
};

/* Among the blocks for which `is_held` is 0, by the edges that surely own. The caller frees both
 * lists. */
struct cycles cycles_find(const struct graph *graph, const uint8_t *is_held);
