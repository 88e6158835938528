/* unread_counts.h: what can be said of memory without knowing its blocks: which classes'
 * vtables are pointed to outside the heap that could be read. */
#pragma once
#include "scan/analysis.h"

/* It needs the whole pointer map. */
void unread_counts_add(const struct scan *scan, struct snapshot *snapshot);
