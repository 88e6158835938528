/* objects.h: MTRACE_PYTHON=objects. It wraps Python's own allocator, as tracemalloc does, so the
 * program keeps its speed and its layout in memory. */
#pragma once
#include "preload/loader/dynamic.h"

void python_objects_start(const struct dynamic_tables *interpreter);
/* A wrapper that another has been put over stays, and only passes calls on. */
void python_objects_stop(void);
/* The interpreter was unloaded. */
void python_objects_forget(void);
