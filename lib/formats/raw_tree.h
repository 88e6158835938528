/* raw_tree.h: one snapshot of a massif or ms_print file as it was read, with its labels not yet
 * parsed, so that passing over a snapshot costs little. */
#pragma once
#include "base/buffer.h"
#include "formats/input.h"
#include "snapshot/snapshot.h"

enum { RAW_DEPTH_LIMIT = 10000, RAW_FRAME_LIMIT = 1 << 28 };

/* Empty when zeroed. */
struct raw_tree {
    uint64_t number;
    double time;
    int64_t heap_bytes, extra_bytes, stack_bytes;
    bool is_peak;
    VEC(struct raw_node {
        int64_t bytes, self_bytes;
        size_t label; /* where it starts in `labels` */
        uint32_t level;
    })
    nodes; /* in pre-order; none if the snapshot has no tree */
    struct buffer labels;
    VEC(size_t) shared_labels; /* a large tree stores each label once */
    struct index shared_by_text;
    VEC(size_t) open;     /* the nodes from the root to the latest */
    uint64_t frame_total; /* about how many frames its stacks will have in all */
};

void raw_tree_clear(struct raw_tree *tree);
void raw_tree_release(struct raw_tree *tree);
/* `level` is at most one more than the latest node's. */
bool raw_tree_add(struct raw_tree *tree, size_t level, int64_t bytes, const char *label,
                  size_t length, struct error *err);
static inline const char *raw_tree_label(const struct raw_tree *tree, size_t node) {
    return tree->labels.items + tree->nodes.items[node].label;
}

/* Adds the tree's values to `snapshot` as `figure`. Stacks that it already has are reused. */
void raw_tree_add_to(const struct raw_tree *tree, struct snapshot *snapshot, enum figure figure);

/* What the readers of the two text formats hand their results to. */
struct raw_sink {
    const char *description, *command, *time_unit; /* set as they are met, in `home` */
    struct arena *home;
    /* May swap `*tree` for another. */
    void (*take)(struct raw_sink *sink, struct raw_tree *tree);
};

static inline const char *skip_blanks(const char *at) {
    while (*at == ' ' || *at == '\t')
        at++;
    return at;
}

/* Their errors are about the line that `input` is on. */
bool massif_read(struct input *input, struct raw_sink *sink, struct error *err);
bool ms_print_read(struct input *input, struct raw_sink *sink, struct error *err);
/* Reads digits, with commas if `grouped`, and moves `*text` past them. */
bool raw_parse_size(const char **text, bool grouped, int64_t *size, struct error *err);
