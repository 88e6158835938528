/* headroom.h: how much more memory a process may take before something is killed for it. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

/* What a control group is charged for. The four after the first divide that. */
struct cgroup_bill {
    int64_t used_bytes, anon_bytes, file_bytes, shmem_bytes, kernel_bytes;
    int64_t cache_bytes; /* the pages of files that can be reclaimed */
};

struct headroom {
    int64_t bytes;
    int64_t limit_bytes; /* of the cgroup that has the least left; 0 if that is the whole machine */
    struct cgroup_bill bill; /* of that cgroup */
};

/* The least that is left to us under the limits of our cgroups, and of the machine's memory. The
 * page cache counts as free. `root` is "" but in tests: it goes before /proc and /sys. */
struct headroom headroom_read(const char *root);
/* What is left to the process of that folder in /proc, under its cgroups' hard limits alone. */
struct headroom headroom_before_kill(int proc_fd);
