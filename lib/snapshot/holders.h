/* holders.h: builds and reads the tree of holders in a snapshot. */
#pragma once
#include "base/buffer.h"
#include "snapshot/snapshot.h"

/* Copies its strings. One that is there already keeps its number, and gains the other holders.
 * Holders are the same if their parents, kinds, names and files' base names are, so also across
 * builds. */
uint32_t holder_add(struct snapshot *snapshot, struct holder holder);
/* Adds another snapshot's holder with its parents; 0 stays 0. `known` has a place for every holder
 * of `from` and one more; it starts zeroed and is kept between calls. */
uint32_t holder_import(struct snapshot *snapshot, const struct snapshot *from, uint32_t holder,
                       uint32_t *known);
/* As holder_import, but a holder that is there already keeps its module, whose name may differ by
 * build. */
uint32_t holder_import_from_any_build(struct snapshot *snapshot, const struct snapshot *from,
                                      uint32_t holder, uint32_t *known);
const struct holder *holder_at(const struct snapshot *snapshot, uint32_t holder);
/* The holder's ancestor that is `depth` steps long, or itself. */
uint32_t holder_ancestor(const struct snapshot *snapshot, uint32_t holder, uint32_t depth);
/* The holder, itself or above it and nearest to the root, at which a doubt starts; or 0. */
uint32_t holder_doubted(const struct snapshot *snapshot, uint32_t holder);
struct holder_root holder_root_of(const struct holder *root);
/* Gives the holders from the root down to `holder`, and their count. */
size_t holder_chain(const struct snapshot *snapshot, uint32_t holder,
                    const struct holder *chain[HOLDER_DEPTH_LIMIT]);
/* Appends the lines of `more` that `lines` lacks, up to OTHER_HOLDER_LIMIT in all. */
void holder_join_others(struct buffer *lines, const char *more);

/* Whether `step`, a child of `root`, is a local variable. */
bool holder_is_local(const struct holder *root, const struct holder *step);

/* Whether it is a step with only an offset, a size, or the function that made its block. */
bool holder_is_untyped_step(const struct holder *holder);

static inline bool holder_is_root(const struct holder *holder) {
    return holder->kind <= ROOT_CYCLE;
}
