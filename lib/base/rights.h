/* rights.h: what another process may read, and how our own gives up what it may do beyond that. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

enum { RIGHTS_GROUP_LIMIT = 64 };

struct rights {
    uid_t uid;
    gid_t gid, groups[RIGHTS_GROUP_LIMIT];
    size_t group_count;
    bool is_as_ours; /* it may do all that we may, so there is nothing to keep from it */
    /* It is root in a container. There it may read every file, and here none, so `uid` is nobody's.
     */
    bool is_root_inside;
};

/* Of the process whose folder in /proc that is. One that has gone gets nobody's. */
struct rights rights_of_process(int proc_fd);
/* Of whoever wrote a file. Root counts as one of us. */
struct rights rights_of_user(uid_t uid, gid_t gid);

/* For good: becomes that user if it can, with no capabilities and no way to gain any. The process
 * must have one thread. */
bool rights_confine(const struct rights *rights);

/* For a collector that outranks its process: keeps only the capabilities to read that process and
 * to write in `folder`. It can still be confined as `theirs`. The process must have one thread. */
bool rights_keep_for_tracing(const struct rights *theirs, const char *folder);
/* After rights_keep_for_tracing, an exec would lose the means to be confined. Call this just before
 * the exec. */
bool rights_prepare_exec(void);
