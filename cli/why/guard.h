/* guard.h: a child of ours that detaches from a process if we die without doing so, as by SIGKILL.
 */
#pragma once
#include <stdint.h>

/* Call it before the attach. Gives the guard's pid; 0 if none could be started. */
int guard_start(int pid, int64_t started_ms);
/* Does nothing for 0. */
void guard_dismiss(int guard);
