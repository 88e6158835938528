/* cycle_names.h: names a cycle of blocks that own each other, so that all of one kind share a row.
 */
#pragma once
#include "scan/naming/block_paths.h"
#include "scan/naming/namer.h"

/* The link that leads back to the block where a cycle's paths start. */
struct closing_link {
    uint32_t from, leader, label;
};

/* The member to start from: in every cycle of one kind, the same. The members need their shapes. */
uint32_t cycle_choose_leader(const struct namer *namer, const struct best_paths *paths,
                             const uint32_t *members, size_t count);
/* Gives a root such as "Session.conn -> Conn.owner -> Session". The members need their paths. */
uint32_t cycle_add_holder(const struct namer *namer, const struct best_paths *paths,
                          struct closing_link closing);
