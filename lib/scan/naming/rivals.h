/* rivals.h: who else holds the blocks under each holder, and whether its owner is in doubt. */
#pragma once
#include "scan/naming/best_paths.h"

/* The tree of holders, with every block hung in it. */
struct hung_blocks {
    const struct best_paths *paths;
    const uint32_t *holders;      /* by block */
    const uint32_t *dominators;   /* by block */
    const uint32_t *root_holders; /* by root: its variable's field, or else the variable */
    const int64_t *weights;       /* by holder: the bytes under it */
};

/* Sets `others` and `doubt` of the holders in `namer->images->names`. */
void rivals_note(const struct namer *namer, const struct named_root *roots,
                 const struct hung_blocks *hung);
