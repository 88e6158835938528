/* model.h: all that the events have told of a process's memory. It makes no system call and knows
 * of no ring or file, so a test can drive it alone. A forked child's collector goes on with its
 * parent's. Main thread only, except as paths.h says. */
#pragma once
#include "collector/model/libraries.h"
#include "collector/model/mappings.h"
#include "collector/model/named_heaps.h"
#include "collector/model/paths.h"
#include "collector/model/pause_history.h"
#include "collector/model/source_lines.h"
#include "collector/model/thread_starts.h"
#include "collector/model/timeline.h"

/* For folding.c. */
struct folding {
    uint32_t depth; /* the return addresses that a folded stack keeps; 0 before the first fold */
    int64_t folded_stacks; /* so far; one that came back and was folded again counts twice */
    bool is_full;       /* of stacks that cannot be folded, so new ones are folded as they come */
    bool has_cut_depth; /* the last fold halved `depth` */
    size_t bytes_after; /* what the stacks took after the last fold */
};

struct model {
    struct heap heap;
    struct modules modules;
    struct paths paths;
    struct source_lines source_lines;
    struct mappings mappings;
    struct libraries libraries;
    struct thread_starts thread_starts;
    struct named_heaps named_heaps;
    struct pause_history pauses;
    struct timeline timeline;
    struct folding folding;
};

/* `sample_bytes` is 0 unless sampling. */
struct model *model_new(uint64_t sample_bytes);
void model_free(struct model *model);
/* In a forked child: its blocks stay, its parent's threads end, and its peak starts now. */
void model_enter_child(struct model *model);
