/* reference_steps.h: takes a stack with libunwind frame by frame, on a processor where its quick
 * way cannot be trusted. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

/* False if that is not needed here, or the library lacks a function. */
bool reference_steps_load(void *library);
/* Whether the stack that `frame` is in is large enough for libunwind. */
bool reference_steps_have_room(const void *frame);
/* As `backtrace`. */
int reference_steps_trace(void **pcs, int capacity);
