/* layout_reader.h: works out the layout of a process from its maps file and what else is known. */
#pragma once
#include "remote/layout.h"

/* Sets `malloc_reader`, and marks the areas that are known to be that allocator's. */
typedef void heap_marker(const struct remote *remote, const struct layout_knowledge *knowledge,
                         struct layout *layout);
/* Empty if the maps file cannot be read. The caller frees it. */
struct layout layout_read(const struct remote *remote, const struct layout_knowledge *knowledge,
                          heap_marker *mark_heaps);
/* Whether a shared mapping of that name is neither a device nor a file on disk. */
bool layout_names_shared_memory(const char *path);
