/* residency.h: divides the process's resident memory by use, page by page. It goes in short steps,
 * between which the rings are drained, so the division is of a span of time. Draining thread only.
 */
#pragma once
#include "snapshot/snapshot.h"

struct residency;

struct residency *residency_begin(void);
/* Works for about that long. True once it is done. */
bool residency_step(struct residency *residency, int64_t budget_us);
/* Adds the parts and the pinned bytes to a capture, unless the memory could not be read. */
void residency_fill(const struct residency *residency, struct snapshot *snapshot);
void residency_free(struct residency *residency);
