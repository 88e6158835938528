/* machine_code.h: all that following Go needs from a processor: two of its runtime's functions,
 * which are known by their instructions. */
#pragma once
#include "preload/unwind/steps.h"

/* asmcgocall keeps the goroutine, and the depth of its stack, at these distances from the thread's
 * stack pointer. Both are 0 if the code after a call is not asmcgocall's. */
struct go_slots {
    uint32_t goroutine, depth;
};
enum { GO_CODE_BYTES = 64 }; /* that must be readable */
struct go_slots go_find_slots(const uint8_t *after_call);
/* Sets `at->sp` and `at->bp` for the innermost frame of a goroutine that has stopped at `sp`. They
 * are equal, or else a return address lies at the first. */
bool go_enter_frames(struct registers *at, uintptr_t sp);
/* On the thread's stack, out of one of the frames by which C has called Go. */
bool go_step_in_callback(struct registers *at, uintptr_t *end);

enum { GO_EXIT_LIMIT_BYTES = 16 };
struct go_exit {
    size_t bytes;
    uint8_t original[GO_EXIT_LIMIT_BYTES], jump[GO_EXIT_LIMIT_BYTES];
};
/* The jump leads to code that takes go_exit_stack, if no other thread has, and calls go_exit_now.
 */
struct go_exit go_describe_exit(void);
extern HIDDEN char *go_exit_stack;
HIDDEN void go_exit_now(int status);
