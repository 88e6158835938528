/* whole_heap.h: the steps that a scan has only where the blocks were not all recorded, or none. */
#pragma once
#include "heaps/heaps.h"
#include "scan/analysis.h"

/* Replaces the graph's blocks with those that the readers have found in memory; `heaps` has NULL
 * for a reader that was not needed. The snapshot becomes one of the whole heap: it loses the
 * figures that only a record can give, and gains the division of RSS, and a warning for whatever
 * could not be read. */
bool whole_heap_take(struct scan *scan, struct opened_heap *const heaps[READER_COUNT],
                     struct snapshot *snapshot, struct error *err);
/* Where all were recorded, it adds only what the allocator that has most of them says of slack. */
void whole_heap_explain_slack(const struct scan *scan,
                              struct opened_heap *const heaps[READER_COUNT],
                              struct snapshot *snapshot);
/* After the analysis. */
void whole_heap_finish(const struct scan *scan, struct snapshot *snapshot);
