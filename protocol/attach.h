/* attach.h: the function that mtracer makes a thread of a running process call, and its argument,
 * which is on that thread's stack. A new layout needs a new name. */
#pragma once
#include <stdint.h>

#define ATTACH_ENTRY "mtrace_attach_1"

struct attach_request {
    uint32_t detaches;
    uint32_t succeeded;
    char complaint[1024];
    char variables[4096]; /* each "MTRACE_NAME=value" with its NUL, then one more NUL */
};
