/* recorders.h: all of this process's recorders. A dead thread's goes to the next new thread. */
#pragma once
#include "preload/record/recorder.h"

/* Stores a recorder for the calling thread in `*link`, unless there is no memory for one. */
void recorders_acquire(struct recorder **link);
/* At a detach: cuts them all off from the pool. Each stays until its own thread discards it. */
void recorders_retire(void);
void recorders_discard(struct recorder **link);
/* In a forked child: tells `block`, if any, how far each ring was, and drops them all. */
void recorders_drop_inherited(struct process_block *block);
