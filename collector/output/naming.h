/* naming.h: gives captured stacks their frames. Each location is resolved once. Writer thread only.
 */
#pragma once
#include "collector/output/capture.h"
#include "snapshot/call_tree.h"

struct naming;

struct naming *naming_new(const struct program *program, const struct paths *paths);
/* Debug files are also looked for under the process's own root. It borrows `remote`. */
void naming_set_root(struct naming *naming, const struct remote *remote);
/* Resolves those of the first `location_count` locations that are new. */
void naming_resolve(struct naming *naming, uint32_t location_count);
/* As naming_resolve, as far as it takes no confined child: each child parses its module anew. */
void naming_work_ahead(struct naming *naming, const struct process *process,
                       uint32_t location_count);
/* The capture's locations must have been resolved. Gives frames to the stacks that are spelled out,
 * and sums up. Its snapshots then borrow strings from `naming`. */
void naming_fill(struct naming *naming, const struct process *process, struct capture *capture);

/* One snapshot of a capture that has been filled. The functions that take it only read, so a helper
 * thread may call them while the writer thread waits or calls them too. */
struct named_snapshot {
    const struct naming *naming;
    const struct stable_array *paths;
    const struct snapshot *snapshot;
    const struct stack_set *stacks;
};
/* As snap_encode, with the packed stacks too. */
void naming_encode(const struct named_snapshot *named, struct buffer *out);
/* Of the live bytes of all its stacks, from the allocator to main. It borrows `named`. */
struct call_tree *naming_call_tree(const struct named_snapshot *named, struct arena *home);
