/* objects.h: the step of CPython's heap reader that says what its blocks are. */
#pragma once
#include "heaps/objects.h"

/* False if it is a version or a build that is not known. */
bool python_find_objects(const struct object_source *source, struct objects *objects);
