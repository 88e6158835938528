/* jit_names.h: names generated code from the process's perf map. The JVM writes that only on
 * request, so an address without a name is looked up again whenever the file has changed. One that
 * has a name keeps it. Empty when zeroed. Writer thread only. */
#pragma once
#include "collector/process/process.h"
#include "symbols/perf_map.h"
#include "symbols/resolver.h"

struct jit_names {
    VEC(struct perf_query) unnamed; /* a tag is a place in the list of frames */
    size_t timed_count;             /* of those, the first so many know how long the map was */
    int64_t read_at_ns, read_bytes; /* the file as it was last read; 0 after a new query */
};

/* The frame at that place in the list is in no module. */
void jit_names_ask(struct jit_names *jit, uint64_t address, uint32_t place);
/* Call it soon after asking: a runtime may later put other code at those addresses. */
void jit_names_note_time(struct jit_names *jit, const struct process *process);
/* Replaces those in `frames` that the map names now. False if there is no map to trust. */
bool jit_names_update(struct jit_names *jit, const struct process *process, struct snapshot *names,
                      struct frame_list *frames);
