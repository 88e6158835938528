/* standstill.h: stops a process's other threads while one of them rewrites its allocator's code. */
#pragma once
#include "remote/freeze.h"

struct standstill {
    struct remote remote;
    struct freeze freeze;
};

/* It succeeds only once no thread is inside the `replaced` bytes, nor would return there from a
 * signal handler. It borrows those. After a failure there is nothing to end. */
bool standstill_begin(struct standstill *standstill, int pid, const struct known_ranges *replaced,
                      int exempt_tid, struct error *err);
void standstill_end(struct standstill *standstill);
