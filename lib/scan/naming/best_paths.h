/* best_paths.h: gives every block one path from a root, and a shape. */
#pragma once
#include "scan/naming/root_names.h"

/* A parent is a block, or this plus the holder of a root. */
#define PARENT_IS_ROOT (1U << 31)

/* All by block, but for the order. */
struct best_paths {
    uint32_t *parents;
    uint32_t *labels; /* of the links from their parents */
    uint32_t *shapes;
    uint8_t *flaws;            /* see flaws.h */
    uint32_t *order;           /* of all blocks: parents come first */
    int64_t weakly_held_bytes; /* in cycles, although a root leads to them */
};

/* `reaches` is as reach_count gives it. It sets the ownership of the graph's edges, and adds the
 * roots of lost blocks to `namer->images->names`. */
struct best_paths best_paths_find(const struct namer *namer, const struct named_root *roots,
                                  const uint8_t *reaches);
void best_paths_release(struct best_paths *paths);
