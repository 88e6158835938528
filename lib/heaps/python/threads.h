/* threads.h: the frames that CPython's threads are running. */
#pragma once
#include "heaps/python/interpreter.h"

/* `depth` is 0 for a thread's outermost frame. */
typedef void frame_visitor(void *context, uint64_t frame, size_t depth);
void python_visit_frames(struct interpreter *python, frame_visitor *visit, void *context);
