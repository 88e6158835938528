/* attach.h: the function that mtracer makes a thread of a running process call, and its argument,
 * which is on that thread's stack. A new layout needs a new name. */
#pragma once
#include <stdint.h>

#define ATTACH_ENTRY "mtrace_attach_1"
/* Among the variables: mtracer's own collector, for a shim that no longer has one beside it. */
#define SPARE_COLLECTOR_VARIABLE "MTRACE_SPARE_COLLECTOR"

/* The last is a second call after either of the others, while all other threads stand still. */
enum attach_step { STEP_ATTACH, STEP_DETACH, STEP_REWRITE_CODE };
enum attach_outcome { ATTACH_FAILED, ATTACH_DONE, ATTACH_MUST_REWRITE_CODE };

struct attach_request {
    uint32_t step;
    uint32_t outcome;
    char complaint[1024];
    char variables[4096]; /* each "MTRACE_NAME=value" with its NUL, then one more NUL */
};
