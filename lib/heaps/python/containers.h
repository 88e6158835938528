/* containers.h: gives the shapes of CPython's containers, and of their parts. */
#pragma once
#include "heaps/python/dict_entries.h"
#include "heaps/python/shapes.h"

void python_describe_tuple(struct python_heap *heap, struct python_object tuple);
/* These describe only the parts; python_mark_parts has the words that lead to them. */
void python_describe_list_items(struct python_heap *heap, struct python_object list);
void python_describe_deque_blocks(struct python_heap *heap, struct python_object deque);
void python_describe_set(struct python_heap *heap, struct python_object set);
/* Sets the words of an object of that type that lead to its parts. */
void python_mark_parts(struct python_heap *heap, const struct python_type *type);
