/* runtime.h: Go with cgo. Its code has no unwind tables and runs on stacks of its own, but keeps
 * frame pointers. Nothing here depends on its version: the two places that matter are known by
 * their instructions. */
#pragma once
#include "preload/runtimes/runtimes.h"

extern HIDDEN const struct runtime go_runtime;

/* The stack from the hook's caller out, through the goroutine; or `native` if it meets none. */
uint32_t go_stack(struct recorder *recorder, const uintptr_t *hook_frame, uint32_t native);
/* Go ends a process with a system call of its own. This has it report its exit first. No other
 * thread may be running that code. */
void go_hook_exit(struct code_range code);
