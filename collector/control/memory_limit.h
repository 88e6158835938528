/* memory_limit.h: decides when a snapshot is due because the process's control group is close to
 * its limit. The kill that follows may take the collector too. Empty when zeroed. */
#pragma once
#include "collector/control/triggers.h"
#include "collector/model/model.h"

struct memory_limit {
    int64_t next_look_ms;
    int64_t looked_at_bytes, step_bytes; /* it looks sooner once the heap has gained a step */
    int64_t taken_at_bytes;              /* the process's RSS at the last such snapshot */
    int64_t due_below_bytes;             /* of room; 0 until the first snapshot */
};

/* The caller must take the snapshot that this gives. */
struct due_snapshot memory_limit_next(struct memory_limit *limit, const struct process *process,
                                      const struct model *model);
