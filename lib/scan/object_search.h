/* object_search.h: has an interpreter's heap reader look for objects in a scan's blocks. */
#pragma once
#include "heaps/heaps.h"
#include "scan/analysis.h"

/* Sets `scan->objects`, or else adds a note. `modules` are those that have the reader's
 * interpreter. The graph must have all the blocks. */
void object_search_find(struct scan *scan, const struct heap_reader *reader,
                        const struct known_ranges *modules, struct snapshot *snapshot);
