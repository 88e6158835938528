/* holders.h: what a scan found to keep each block alive. The holders are a tree, whose paths run
 * from a root through steps to the type of the blocks that are held there:
 *
 *     bus  >  .listeners  >  Session  >  .buf  >  char[]
 */
#pragma once
#include "base/buffer.h"

enum holder_kind {
    ROOT_GLOBAL,
    ROOT_TLS,
    ROOT_STACK,
    ROOT_MAPPING,
    ROOT_LOST,
    ROOT_CYCLE, /* lost blocks that keep each other alive */
    STEP_FIELD, /* the way out of a block or a root: a member, an offset or a local variable */
    STEP_BLOCK, /* blocks on the way, by their type, or else by the function that made them */
    LEAF_TYPE,  /* its name is empty if the type is not known */
    LEAF_SIZE,  /* only a view makes one. Its line is the size class */
    HOLDER_KINDS,
};

#define GUESS_MARK "?"    /* ends a type's name where only its size and its maker suggest it */
#define SKIPPED_STEPS "…" /* the name of a field that stands for any number of steps */

enum { HOLDER_DEPTH_LIMIT = 64, OTHER_HOLDER_LIMIT = 4 };

/* Holders are numbered from 1, parents first. Strings but the name are NULL when unknown. */
struct holder {
    uint32_t parent; /* 0 for a root */
    enum holder_kind kind;
    const char *name;
    const char *module, *file; /* of a root */
    uint32_t line;
    const char *others; /* who else holds some of the blocks here, one a line */
    uint32_t depth;     /* derived: 1 for a root */
};

/* The live blocks of one stack and size class under one leaf. Each block is in exactly one. */
struct holding {
    uint32_t holder, stack, size_class;
    int64_t bytes, blocks;
};

struct snapshot;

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
/* Gives the holders from the root down to `holder`, and their count. */
size_t holder_chain(const struct snapshot *snapshot, uint32_t holder,
                    const struct holder *chain[HOLDER_DEPTH_LIMIT]);
/* Appends the lines of `more` that `lines` lacks, up to OTHER_HOLDER_LIMIT in all. */
void holder_join_others(struct buffer *lines, const char *more);

/* Whether `step`, a child of `root`, is a local variable. */
bool holder_is_local(const struct holder *root, const struct holder *step);

static inline bool holder_is_root(const struct holder *holder) {
    return holder->kind <= ROOT_CYCLE;
}
