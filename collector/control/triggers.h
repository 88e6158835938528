/* triggers.h: decides when a snapshot is due that nobody is waiting for: after a signal, on growth,
 * by the timer, or as a checkpoint. It takes none itself. */
#pragma once
#include "collector/model/heap.h"
#include "collector/process/process.h"

/* The fields are this module's own, but for the first. */
struct triggers {
    bool saw_storm; /* the program sends itself the snapshot signal all the time */
    const struct settings *settings;
    const struct heap *heap;
    bool signal_is_owed, storm_is_owed;
    int64_t signals_paid_ms, next_storm_ms;
    int64_t next_timed_ms;
    /* The time and the live bytes at the last growth snapshot, and the lowest live bytes since. */
    int64_t growth_ms, growth_base_bytes, growth_lowest_bytes;
    /* The time and the live bytes at the last checkpoint, and the lowest live bytes since. */
    int64_t checkpoint_ms, checkpoint_bytes, lowest_bytes;
};

struct due_snapshot {
    enum trigger trigger; /* TRIGGER_NONE if nothing is due */
    bool is_automatic;    /* so retention may remove it later */
    int64_t wait_ms;      /* until the next is due; 0 if this one is */
};

/* What the triggers need to know of the writer. */
struct writer_load {
    size_t backlog;
    int64_t checkpoint_cost_ms; /* how long a checkpoint must wait to be a small part of the work */
};

struct triggers triggers_of(const struct settings *settings, const struct heap *heap);
/* The snapshot signal came. True if its snapshot is to be taken now; otherwise one is owed. */
bool triggers_signal(struct triggers *triggers, const struct process *process, int sender,
                     size_t backlog);
/* The caller must take the snapshot that this gives. */
struct due_snapshot triggers_next(struct triggers *triggers, struct writer_load load);
/* At the end: whether a signal is still owed its snapshot, which the caller must then take. */
bool triggers_settle(struct triggers *triggers);
