/* reach.h: the live blocks of one moment and what they point to, and which of them can be reached.
 */
#pragma once
#include "base/block_list.h"
#include "snapshot/snapshot.h"

struct reach_block {
    uint64_t address, size;
    uint64_t first_word : 36; /* its words run from here to the next block's first */
    uint64_t stack : 26;      /* in the snapshot that reach_count is given */
    uint64_t state : 2;       /* starts as 0 */
};

/* Filled in while the process is stopped. A word is any that might point into a block. */
struct reach {
    VEC(struct reach_block) blocks; /* in order */
    struct address_list words;      /* of each block in turn */
    struct address_list roots;
    uint64_t partly_read_bytes; /* of shared memory, of which only the resident pages were read */
};

/* The last block that starts at or before `address`, or NULL. */
const struct reach_block *reach_block_before(const struct reach *reach, uint64_t address);
/* Adds the unreachable blocks to their stacks' figures, and to the lost groups. Uses up `reach`.
 * Any thread. */
void reach_count(struct reach *reach, struct snapshot *snapshot);
void reach_free(struct reach *reach);
