/* thread_checks.h: what must hold of a stopped thread, on any processor, before it is made to call
 * a function. `mem_fd` is its mem file. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Whether so many bytes below `sp` are its own stack. Its mapping may also hold other data. */
bool thread_has_stack_room(int tid, int mem_fd, uint64_t thread_pointer, uint64_t sp, size_t bytes);

/* Where it must go on after the call. That is `pc`, unless it is in a restartable sequence, which
 * the kernel aborts only if it sees the thread there. 0 if that cannot be told. */
uint64_t thread_resume_address(int tid, int mem_fd, uint64_t pc);
