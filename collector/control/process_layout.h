/* process_layout.h: reads the process's layout, with what the shim and the model know of it. */
#pragma once
#include "collector/ingest/merge.h"
#include "remote/layout.h"

/* As layout_read. Notes in the process whether it has a second libc. */
struct layout process_layout_read(const struct merge *merge);
/* What the shim and the model know. The caller releases it. */
struct layout_knowledge process_layout_knowledge(const struct merge *merge);
