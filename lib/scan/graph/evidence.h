/* evidence.h: tells the pointers that hold a structure from stale words, with no need for types. */
#pragma once
#include "scan/graph/graph.h"

/* Blocks of one kind are laid out alike, as far as can be told. */
struct block_kinds {
    const uint32_t *of_stacks; /* each below `count` */
    uint32_t count;
};

/* Sets the evidence of each edge and root. Roots with the same number in `variables` are in one. */
void evidence_weigh(struct graph *graph, struct block_kinds kinds, const uint32_t *variables);
