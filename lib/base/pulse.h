/* pulse.h: waits for another process for as long as it shows signs of life, and no longer. Its use
 * of the processor is the sign, which the kernel counts and no debugger or freezer leaves going. */
#pragma once
#include <poll.h>
#include <stdbool.h>
#include <stdint.h>

struct pulse {
    int pid;             /* 0 if it is not known; then only the limit counts */
    int64_t patience_ms; /* with no sign of life */
    int64_t limit_ms;    /* even with them; 0 for none */
    enum { PULSE_SILENT, PULSE_STOPPED, PULSE_OVERDUE } failure;
};

/* Whether `fd` became ready. Time for which we were stopped ourselves does not count. */
bool pulse_await(struct pulse *pulse, int fd, short events);
