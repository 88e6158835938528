/* stop.h: the part of a scan during which the process stands still, and the checks before it. */
#pragma once
#include "scan/graph/roots.h"
#include "scan/naming/images.h"

#include <stdint.h>

enum { STOP_NOTICE_BYTES = 160 };
/* Says what to expect, if the pause may be over a second. */
bool stop_is_long(const struct remote *remote, char *text, size_t size);

/* Gives what the copy may take, unless a scan of that many blocks might get something killed. It
 * also makes our own process the first that the kernel kills. */
bool stop_find_room(uint64_t block_count, uint64_t *budget_bytes, struct error *err);

struct stopper {
    const struct remote *remote;
    struct known_ranges busy_code;
    uint64_t budget_bytes;
    /* Called once the process stands still, to fill in the layout at least. */
    bool (*describe)(void *context, struct stopped_process *process, struct error *err);
    void *context;
    int64_t pause_us; /* the result */
};

/* Stops the process, copies its pointers, and lets it go on. Release `process` in any case. */
bool stop_and_copy(struct stopper *stopper, struct stopped_process *process, struct error *err);
