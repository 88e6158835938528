/* sweeps.h: runs a sweep of the merge, and acts on its notices at their places among the events. */
#pragma once
#include "collector/control/collector.h"

struct sweep {
    uint64_t words; /* the most that any one ring held */
    bool ends_at_fork;
    uint32_t child_unit;
};

/* Applies every event that finished before the call, or those up to the next fork. */
struct sweep sweeps_run(struct collector *collector);
/* As sweeps_run, for a sweep that the caller has begun. */
struct sweep sweeps_finish(struct collector *collector);
