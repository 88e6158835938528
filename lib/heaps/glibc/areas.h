/* areas.h: which of a process's mappings are the heaps of glibc's further arenas. No hook sees it
 * map those. The process may be running. */
#pragma once
#include "remote/layout.h"

void glibc_mark_areas(const struct remote *remote, struct layout *whole);
