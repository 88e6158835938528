/* headroom.h: how much more memory our own process may take before something is killed for it. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

struct headroom {
    int64_t bytes;
    bool is_of_cgroup; /* and not of the whole machine */
};

/* The least that is left under the limits of its cgroups, and of the machine's memory. The page
 * cache counts as free. `root` is "" but in tests: it goes before /proc and /sys. */
struct headroom headroom_read(const char *root);
