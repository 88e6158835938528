/* variables.h: the roots in Python's own words: the variables of modules and of their classes, the
 * locals of running frames, and pending tasks. */
#pragma once
#include "heaps/python/types.h"

/* After all objects have their shapes, some of which it changes. */
void python_find_variables(struct python_heap *heap);
