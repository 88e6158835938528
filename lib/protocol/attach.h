/* attach.h: the function that mtracer makes a thread of a running process call, and its argument,
 * which is on that thread's stack. A new layout needs a new name, unless it only adds at the end.
 */
#pragma once
#include <stdint.h>

#define ATTACH_ENTRY "mtrace_attach_1"
/* Among the variables: mtracer's own collector, for a shim that no longer has one beside it. */
#define SPARE_COLLECTOR_VARIABLE "MTRACE_SPARE_COLLECTOR"

enum attach_step {
    STEP_ATTACH,
    STEP_DETACH,
    STEP_REWRITE_CODE, /* a second call after any other, while all other threads stand still */
    STEP_ATTACH_FROM_OUTSIDE,
};
enum attach_outcome { ATTACH_FAILED, ATTACH_DONE, ATTACH_MUST_REWRITE_CODE };

/* In an attach from outside a container, mtracer starts the collector. It sees the thread's system
 * calls, and the shim asks by making a harmless one with the address of this. */
#define OUTSIDE_LAUNCH_SYSCALL SYS_getpid
struct outside_launch {
    int32_t pool_fd;
    uint32_t unit_count, flags;
    uint32_t is_done; /* mtracer's answer */
};

struct attach_request {
    uint32_t step;
    uint32_t outcome;
    char complaint[1024];
    char variables[4096]; /* each "MTRACE_NAME=value" with its NUL, then one more NUL */
    struct outside_launch launch;
    /* With ATTACH_MUST_REWRITE_CODE: the address of an array of the places, and its length. */
    uint64_t rewrites, rewrite_count;
    uint32_t handles_signal; /* after an attach: the program has a handler of its own for ours */
};
