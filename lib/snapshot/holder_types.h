/* holder_types.h: what a scan found to keep each block alive. The holders are a tree, whose paths
 * run from a root through steps to the type of the blocks that are held there:
 *
 *     bus  >  .listeners  >  Session  >  .buf  >  char[]
 */
#pragma once
#include <stdint.h>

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
#define UNNAMED_ARRAY "a static array" /* how the name of a root with no symbol may start */

enum { HOLDER_DEPTH_LIMIT = 64, OTHER_HOLDER_LIMIT = 4, RIVAL_LIMIT = 3 };

/* A root's own fields, as `struct holder` has them. */
struct holder_root {
    enum holder_kind kind;
    const char *name, *module, *file;
    uint32_t line;
    uint8_t language;
};

/* Why the root above a holder may not be its owner, and which may be; the likeliest first. */
struct doubt {
    const char *why;
    size_t rival_count;
    struct holder_root rivals[RIVAL_LIMIT];
};

/* Holders are numbered from 1, parents first. Strings but the name are NULL when unknown. */
struct holder {
    uint32_t parent; /* 0 for a root */
    enum holder_kind kind;
    const char *name;
    const char *module, *file; /* of a root */
    uint32_t line;
    uint8_t language;          /* an enum language, of an interpreter's root or object */
    const char *others;        /* who else holds some of the blocks here, one a line */
    const struct doubt *doubt; /* holds for all under it too; NULL if none starts here */
    uint32_t depth;            /* derived: 1 for a root */
};

/* The live blocks of one stack and size class under one leaf. Each block is in exactly one. */
struct holding {
    uint32_t holder, stack, size_class;
    int64_t bytes, blocks;
};
