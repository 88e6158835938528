/* runtimes.h: whether the process has an interpreter or a JIT, and what its user must do to see
 * that language's frames. */
#pragma once
#include "protocol/process_block.h"
#include "protocol/settings.h"
#include "remote/remote.h"
#include "snapshot/snapshot.h"

/* What it was started with. */
struct runtimes {
    bool has_python;
    bool python_uses_malloc;
    bool node_names_all_functions, java_keeps_frame_pointers;
    int64_t began_unix_ms; /* of the process; a perf map that is older is another's */
};

struct runtimes runtimes_read(const struct remote *remote, bool has_python);
/* Whether some recorded blocks are Python's own, and so none of malloc's. */
bool runtimes_has_python_heap(const struct runtimes *runtimes, struct python_state state);
void runtimes_add_python_note(const struct runtimes *runtimes, struct python_state state,
                              enum python_mode mode, struct snapshot *snapshot);
/* For a snapshot that has its modules. */
void runtimes_add_jit_note(const struct runtimes *runtimes, bool has_perf_map,
                           struct snapshot *snapshot);
