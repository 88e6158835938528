/* massif_write.h: Valgrind's massif format, strict enough for ms_print and massif-visualizer. */
#pragma once
#include "base/buffer.h"
#include "snapshot/call_tree.h"

/* Trees with more nodes than this are pruned, and say at what threshold. */
enum { MASSIF_NODE_LIMIT = 100000 };
/* Starts the `desc:` line of our files; the notes after MASSIF_WARNING are the snapshot's. */
#define MASSIF_OURS "mtrace"
#define MASSIF_WARNING " | not exact: "

/* One snapshot, with its tree of live bytes. */
void massif_write(const struct snapshot *snapshot, struct buffer *out);
/* The lines of a tree of live bytes. Empty when zeroed; the caller frees its text. */
struct massif_tree {
    int64_t bytes;
    struct buffer text;
};
/* As a process's directory holds it: far smaller for the files that are written again and again.
 * `tree` is NULL, or stands in for the snapshot's stacks. */
struct massif_tree massif_tree_for_directory(const struct snapshot *snapshot,
                                             struct call_tree *tree);
void massif_write_with(const struct snapshot *snapshot, const struct massif_tree *tree,
                       struct buffer *out);
/* The snapshot's timeline. The peak's tree is `peak`, if that is of this peak. A brief timeline has
 * only that tree and the last. */
void massif_write_timeline(const struct snapshot *snapshot, const struct massif_tree *peak,
                           bool is_brief, struct buffer *out);
/* Valgrind's xtree layout: one "snapshot" for each current, allocated and freed figure. */
void massif_write_xtree(const struct snapshot *snapshot, struct buffer *out);

/* Valgrind's names for the six figures, indexed by enum figure. */
enum { XTREE_FIGURES = FREED_BLOCKS + 1 };
extern const char *const xtree_labels[XTREE_FIGURES];
