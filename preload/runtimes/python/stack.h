/* stack.h: adds the calling thread's Python frames to its native stack. */
#pragma once
#include "preload/record/recorder.h"

/* The id of both together. `native` is the id of the stack that starts at the hook's caller. */
uint32_t python_stack(struct recorder *recorder, const uintptr_t *hook_frame, uint32_t native);
