/* pools.h: the blocks of pymalloc, from which CPython takes its small objects. */
#pragma once
#include "heaps/slabs/slabs.h"

/* Adds the pools that are in the copy of a process, whatever its version. */
void pymalloc_find_pools(struct slab_heap *heap, const struct stopped_process *process);
