/* outside.h: attaches to a process that has other files than we do, as in a container. It needs
 * none of ours: the library goes in as a memfd, and we start the collector, which so stays outside.
 */
#pragma once
#include "client/attach/remote_call.h"
#include "protocol/attach.h"

/* The path to give its dlopen. No file can have it. */
#define OUTSIDE_SHIM_PATH "/proc/mtrace/libmtrace.so"

struct outside {
    const struct target *target;
    const char *shim, *collector;
    const struct attach_request *request; /* as we wrote it at the start of the scratch bytes */
    bool is_making_memfd, has_launched, has_failed;
    struct error failure;
};

bool outside_is_needed(int pid);
/* Does its part during the thread's calls of dlopen and of the shim. The process may make
 * any call that it likes meanwhile, and gets one collector at most. It borrows `outside`. */
void outside_serve(struct outside *outside, struct remote_thread *thread);
