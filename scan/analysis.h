/* analysis.h: all that a scan does once the process runs again. */
#pragma once
#include "inspect/roots.h"
#include "scan/images.h"

/* About the most that a scan takes, for each block and for each pointer. */
enum { SCAN_BYTES_PER_BLOCK = 56, SCAN_BYTES_PER_POINTER = 12 };

/* Adds the lost blocks and the holders to the snapshot whose stacks `graph` and `mappings` refer
 * to. `graph` has the blocks alone. It needs a stack of RESOLVER_STACK_BYTES. */
bool analysis_run(struct graph *graph, struct stopped_process *process,
                  const struct block_list *mappings, struct images *images,
                  struct snapshot *snapshot, struct error *err);
