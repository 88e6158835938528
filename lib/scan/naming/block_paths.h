/* block_paths.h: each block's one path from a root, as best_paths.h finds it. */
#pragma once
#include <stdint.h>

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
