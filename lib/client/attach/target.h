/* target.h: a running process's modules and symbols, and whether a stopped thread of it may be made
 * to call the loader and the allocator. A confined child parses the modules, and answers. */
#pragma once
#include "base/confined.h"
#include "client/attach/safe_points.h"

struct target {
    int pid;
    struct target_facts facts;
    struct confined judge;
};

/* Close it even after a failure. */
bool target_open(struct target *target, int pid, struct error *err);
/* It may be zeroed. */
void target_close(struct target *target);
/* `is_waiting` says that the thread is in a system call that only waits. */
bool target_is_safe_point(const struct target *target, const struct registers *registers,
                          bool is_waiting);
