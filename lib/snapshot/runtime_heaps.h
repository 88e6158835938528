/* runtime_heaps.h: the runtimes that keep a heap of their own, whose objects cannot be seen. Each
 * is a row in runtime_heaps.c. */
#pragma once
#include "snapshot/snapshot.h"

#define RUNTIME_GO "Go" /* which is linked in, and so has no file of its own */

/* The name of the runtime that this file of code is, or NULL. */
const char *runtime_heaps_name_of(const char *path);
/* Records that the process runs on that runtime, and says what would show more of it. */
void runtime_heaps_add_note(struct snapshot *snapshot, const char *name);
/* Sets FACT_RUNTIME_HEAP_BYTES, if a garbage collector has mapped any. It needs named frames. */
void runtime_heaps_measure(struct snapshot *snapshot);
/* Whether its programs can call a C function only through a native extension. `name` may be NULL.
 */
bool runtime_heaps_needs_extension(const char *name);
/* Whether that file is of a runtime whose collector sizes its heap. */
bool runtime_heaps_is_collected(const char *path);
