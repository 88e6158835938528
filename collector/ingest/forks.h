/* forks.h: hears from a forked child, through the process block that its parent took for it. */
#pragma once
#include "collector/ingest/merge.h"

/* After a sweep that ended at a fork: maps the child's block, and waits a short time for the child
 * to fill it in, while the parent's rings wait too. NULL if there is no child to follow. */
struct process_block *forks_await_child(struct merge *merge, uint32_t unit);
/* Begins the sweep that takes the model up to the moment of the fork. False if the child has not
 * said when that was, and other threads may have done something meanwhile. */
bool forks_begin_sweep_until_fork(struct merge *merge, const struct process_block *child);
/* In the child's own collector, which can afford to wait longer. False if no child came. */
bool forks_await_late_child(const struct process *parent, struct process_block *child);
