/* standstill.h: stops a process's other threads while one of them rewrites its allocator's code. */
#pragma once
#include "cli/attach/target.h"
#include "inspect/freeze.h"

struct standstill {
    struct remote remote;
    struct freeze freeze;
};

/* It succeeds only once no thread is inside the bytes that are replaced, nor would return there
 * from a signal handler. After a failure there is nothing to end. */
bool standstill_begin(struct standstill *standstill, const struct target *target, int exempt_tid,
                      struct error *err);
void standstill_end(struct standstill *standstill);
