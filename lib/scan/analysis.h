/* analysis.h: all that a scan does once the process runs again. */
#pragma once
#include "remote/kernel_view.h"
#include "scan/graph/roots.h"
#include "scan/naming/images.h"

/* About the most that a scan takes, for each block and for each pointer. */
enum { SCAN_BYTES_PER_BLOCK = 56, SCAN_BYTES_PER_POINTER = 12 };

/* What a scan works on. Empty when zeroed, but for the first field. */
struct scan {
    const struct remote *remote;
    struct stopped_process process;
    struct images *images;
    struct graph graph;         /* at first the blocks alone */
    struct block_list mappings; /* the direct ones; borrowed */
    struct objects objects;     /* only if an interpreter's can be read */
    struct kernel_view view;    /* only if it is partly recorded */
};
void scan_release(struct scan *scan);

/* Adds the lost blocks and the holders to the snapshot whose stacks the blocks and mappings refer
 * to. It needs a stack of RESOLVER_STACK_BYTES. */
bool analysis_run(struct scan *scan, struct snapshot *snapshot, struct error *err);
