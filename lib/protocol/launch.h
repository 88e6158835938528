/* launch.h: how the shim starts a collector:
 *
 *     mtrace-collector PID SHM_ID UNIT_COUNT FLAGS PROTOCOL_ID
 *
 * with the MTRACE_ variables as its whole environment, and these descriptors. Nothing that
 * decides which files it touches goes through shared memory. */
#pragma once

enum {
    LAUNCH_FD_POOL = 3, /* unless SHM_ID is not -1 */
    LAUNCH_FD_PROC,     /* the traced process's folder in /proc */
    LAUNCH_FD_READY,    /* the collector writes its pid here, as an int, once it is ready */
    LAUNCH_FD_END,
};

enum launch_flag {
    LAUNCH_DESCENDANT = 1,       /* not the first traced process */
    LAUNCH_CPU_CLOCK = 2,        /* stamps come from the processor's clock */
    LAUNCH_LATE = 4,             /* the process already had blocks */
    LAUNCH_OWN_ALLOCATOR = 8,    /* its malloc does not pass through the shim */
    LAUNCH_UNFOLLOWED_FORK = 16, /* it is late because no fork handler saw it made */
    LAUNCH_FORKING_SERVICE = 32, /* it may belong to a systemd service of Type=forking */
    LAUNCH_OUTSIDE = 64,         /* mtracer started it, outside the process's container */
};

/* Where the collector is, from the library's folder: beside it as in a build, or as installed. */
#define COLLECTOR_PLACES                                                                           \
    { "/mtrace-collector", "/" COLLECTOR_FROM_LIBDIR "/mtrace-collector" }

/* The child of a pid 1 or a subreaper that stays as the parent of that process's own collector. */
#define KEEPER_NAME "mtrace-parent"

/* "PID:COLLECTOR_PID:DIR" of the first traced process. The shim sets it for descendants. */
#define FAMILY_VARIABLE "MTRACE_FAMILY"

/* The pid of the `mtracer run` above, by which it knows its processes' files from others. */
#define RUNNER_VARIABLE "MTRACE_RUNNER"
/* Set by `mtracer run` if it has asked a runtime for its perf map. */
#define RUNTIME_FILES_VARIABLE "MTRACE_RUNTIME_FILES"

struct family {
    int first_pid, first_collector_pid;
    const char *dir;
};
