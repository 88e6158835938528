/* evidence.h: tells the pointers that hold a structure from stale words, with no need for types. */
#pragma once
#include "scan/graph/kinds.h"

/* Sets the evidence of each edge and root. Roots with the same number in `variables` are in one. */
void evidence_weigh(struct graph *graph, struct stack_kinds kinds, const uint32_t *variables);
