/* headroom.h: how much more memory a process may take before something is killed for it. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

struct headroom {
    int64_t bytes;
    int64_t limit_bytes; /* of the cgroup that has the least left; 0 if that is the whole machine */
};

/* The least that is left to us under the limits of our cgroups, and of the machine's memory. The
 * page cache counts as free. `root` is "" but in tests: it goes before /proc and /sys. */
struct headroom headroom_read(const char *root);
/* What is left to the process of that folder in /proc, under its cgroups' hard limits alone. */
struct headroom headroom_before_kill(int proc_fd);
