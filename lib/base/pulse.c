#include "base/pulse.h"

#include "base/proc.h"

#include <errno.h>
#include <time.h>

enum { SLICE_MS = 250, STOPPED_PATIENCE_MS = 1500 };

static int64_t processor_ns(int pid) {
    clockid_t clock;
    struct timespec used;
    if (clock_getcpuclockid(pid, &clock) || clock_gettime(clock, &used))
        return 0;
    return used.tv_sec * 1000000000 + used.tv_nsec;
}

bool pulse_await(struct pulse *pulse, int fd, short events) {
    int64_t used_ns = 0, silent_ms = 0, waited_ms = 0;
    for (;;) {
        int ready = poll(&(struct pollfd){.fd = fd, .events = events}, 1, SLICE_MS);
        if (ready > 0)
            return true;
        if (ready < 0 && errno == EINTR)
            continue;
        waited_ms += SLICE_MS;
        if (pulse->limit_ms && waited_ms >= pulse->limit_ms) {
            pulse->failure = PULSE_OVERDUE;
            return false;
        }
        if (!pulse->pid)
            continue;
        int64_t before_ns = used_ns;
        used_ns = processor_ns(pulse->pid);
        if (used_ns == before_ns)
            silent_ms += SLICE_MS;
        else
            silent_ms = 0;
        if (silent_ms < STOPPED_PATIENCE_MS)
            continue;
        char state = proc_state(pulse->pid); /* one that could run is only short of a processor */
        if (state == 'T' || (state != 'R' && silent_ms >= pulse->patience_ms)) {
            pulse->failure = state == 'T' ? PULSE_STOPPED : PULSE_SILENT;
            return false;
        }
    }
}
