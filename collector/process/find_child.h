/* find_child.h: finds a forked child in /proc. The pid that it reports comes through shared memory,
 * so it counts only if that process turns out to have the child's block mapped. */
#pragma once
#include "collector/process/process.h"

/* Its descriptors are -1 if it is gone. Sets the program's `is_nested` if the child's pid shows
 * that.
 */
struct remote find_child(struct process *parent, const struct process_block *child, uint32_t unit);
