/* pools.h: where growth passes through a pool or a wrapper, its paths part just above that, and say
 * little. This finds the callers that they share further out. */
#pragma once
#include "snapshot/snapshot.h"

/* By stack: the level of its innermost named caller through which a fair part of all growth
 * passes, or 0. NULL if the growth does not pass through a few functions from many callers. The
 * caller frees them. */
uint32_t *pools_find_shared_callers(const struct snapshot *snapshot, enum figure metric);
