/* leak_scan.h: scans the traced process for pointers, with the model as its list of blocks. That
 * takes two steps, since the model must catch up after the process has stopped. Empty when zeroed.
 */
#pragma once
#include "collector/ingest/merge.h"
#include "inspect/freeze.h"
#include "inspect/reach.h"

struct leak_scan {
    bool has_stopped_process;
    struct freeze freeze;
    int64_t start_us;
};

struct scan_result {
    struct reach *reach; /* NULL if the scan would not be sound, or failed */
    bool was_tried;
    int64_t pause_us;
    struct error failure; /* then the cause and the cure */
};

/* False if it has only stopped the process: the main loop must then apply all that is in the rings,
 * and the caller call again. True once there is a result, and the process runs on. */
bool leak_scan_step(struct leak_scan *scan, const struct merge *merge, struct scan_result *result);
