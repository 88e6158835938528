/* watch_plan.h: what a watch is asked to do, and what it has seen. */
#pragma once
#include "client/scan_request.h"
#include "protocol/settings.h"
#include "report/findings/findings.h"

struct watch_plan {
    int pid;
    int64_t span_ms; /* 0 for one look */
    bool takes_descendants;
    const struct settings *attach; /* to trace with for that time; or NULL */
    const char *keep_folder;       /* for copies of traced processes' snapshots; or NULL */
    struct scan_request scan;
};

/* Empty when zeroed. */
struct watched {
    struct family_looks family;
    int pid; /* the first process's: that of `mtracer run` stands for its program's */
    bool has_untraced, was_attached;
    const char *directory; /* in which a collector has the first process's snapshots; or NULL */
    VEC(const char *) warnings, notes; /* they live in the plan's `scan.home` */
};
