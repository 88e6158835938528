/* compare_heads.h: the part of a difference that needs no stacks: its facts, totals, messages and
 * unread counts. For compare.c. */
#pragma once
#include "snapshot/snapshot.h"

/* `result` must start with the head of `after`, as snapshot_like gives it. */
void compare_heads(struct snapshot *result, const struct snapshot *before,
                   const struct snapshot *after);
/* Warns if what looks like growth may only replace blocks that were not recorded. `result` is a
 * difference within one run. */
void compare_warn_of_replacement(struct snapshot *result);
