/* whole_heap.h: a scan of a process whose blocks were not all recorded, or none. It takes them from
 * glibc's heap. */
#pragma once
#include "scan/analysis.h"

/* As analysis_run. The graph starts with the recorded blocks, which keep their stacks. The snapshot
 * becomes one of the whole heap: it loses the figures that only a record can give, and gains the
 * division of RSS, and a warning for whatever could not be read. */
bool whole_heap_run(struct scan *scan, struct snapshot *snapshot, struct error *err);
