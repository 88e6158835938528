/* scan.h: stops the process for as long as it takes to copy out everything that may be a pointer.
 * Draining thread only, and never from inside a round. */
#pragma once
#include "base/error.h"
#include "collector/reach.h"

/* The heap model is left at the moment of the scan. NULL, with the cause and the cure, if it would
 * not be sound. Like a round, it may return in a forked collector; then it gives NULL. */
struct reach *scan_process(int64_t *pause_us, struct error *err);
