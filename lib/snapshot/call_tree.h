/* call_tree.h: a snapshot's stacks as a tree, built only as far as it is opened. */
#pragma once
#include "snapshot/snapshot.h"

struct call_node {
    uint32_t frame; /* meaningless in the root */
    uint32_t level; /* 0 in the root */
    int64_t value, before;
    int64_t weight; /* the sum of its stacks' magnitudes, so changes that cancel still show */
    uint32_t first, count; /* its stacks, in the tree's own order */
    bool is_open;
    uint32_t child_count;
    struct call_node *children; /* heaviest first */
};

enum call_tree_option {
    TREE_TOP_DOWN = 1, /* from the outermost caller inward */
    TREE_ENDS_AT_MAIN = 2,
};

struct call_tree;

/* The tree lives as long as `home` and borrows the snapshot. Stacks whose figure is 0 have no
 * nodes, but count in the `before` of the nodes that they pass through. `before` has an earlier
 * value for each stack, or is NULL. */
struct call_tree *call_tree_new(struct arena *home, const struct snapshot *snapshot,
                                enum figure figure, const int64_t *before, unsigned options);
/* For stacks that are not spelled out. `next` gives the frame at a position and moves outward, or
 * is false at the stack's end. */
struct frame_walker {
    bool (*next)(const void *context, uint64_t *position, uint32_t *frame);
    const void *context;
};
/* A tree over the snapshot's frames, to which up to `most` stacks are added before it is opened. */
struct call_tree *call_tree_of_walks(struct arena *home, const struct snapshot *snapshot,
                                     size_t most, struct frame_walker walker);
void call_tree_add(struct call_tree *tree, uint64_t position, int64_t value);

struct call_node *call_tree_root(struct call_tree *tree);
/* Fills in the node's children. */
void call_tree_open(struct call_tree *tree, struct call_node *node);
