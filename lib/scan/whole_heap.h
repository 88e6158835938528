/* whole_heap.h: the steps that a scan has only where the blocks were not all recorded, or none. */
#pragma once
#include "heaps/reader.h"
#include "scan/analysis.h"

/* Replaces the graph's blocks with those that a reader has found in memory. The snapshot becomes
 * one of the whole heap: it loses the figures that only a record can give, and gains the division
 * of RSS, and a warning for whatever could not be read. */
bool whole_heap_take(struct scan *scan, const struct heap_reader *reader, struct opened_heap *heap,
                     struct snapshot *snapshot, struct error *err);
/* After the analysis. */
void whole_heap_finish(const struct scan *scan, struct snapshot *snapshot);
