/* frames.h: what has variables of a function in it: frames, generators, coroutines and closures. */
#pragma once
#include "heaps/python/shapes.h"

/* The code of a frame, which is an object before 3.11, and then a plain struct. 0 if it has none.
 */
uint64_t python_code_of(struct python_heap *heap, uint64_t frame);
uint32_t python_code_name(struct python_heap *heap, uint64_t code);
uint64_t python_count_locals(struct python_heap *heap, uint64_t code);
uint32_t python_local_name(struct python_heap *heap, uint64_t code, uint64_t number);

/* 0 once it has ended. */
uint64_t python_frame_of_generator(struct python_heap *heap, uint64_t generator);
/* Where the variables and values of a frame that is not running end. UINT64_MAX if that is unknown.
 */
uint64_t python_end_of_frame(struct python_heap *heap, uint64_t frame);

void python_describe_frame(struct python_heap *heap, struct python_object frame);
void python_describe_generator(struct python_heap *heap, struct python_object generator);
void python_describe_function(struct python_heap *heap, struct python_object function);
/* Whether it has a closure, defaults or attributes. */
bool python_function_has_data(struct python_heap *heap, struct python_object function);
