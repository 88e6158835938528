/* object_search.h: the steps that a scan has only where an interpreter's objects can be read. */
#pragma once
#include "heaps/heaps.h"
#include "scan/analysis.h"
#include "scan/naming/root_names.h"

/* Sets `scan->objects`, or else adds a note. `modules` are those that have the reader's
 * interpreter. The graph must have all the blocks. */
void object_search_find(struct scan *scan, const struct heap_reader *reader,
                        const struct known_ranges *modules, struct snapshot *snapshot);
/* Once the graph has its edges, and while it has its addresses: adds the interpreter's own roots,
 * and takes out the false ones. Gives their names, in place of `named`. */
struct named_root *object_search_settle_roots(const struct namer *namer, struct named_root *named);
