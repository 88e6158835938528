/* merge.h: applies the records of all the process's rings in one order, in sweeps. protocol/order.h
 * says why that order is right.
 *
 *     merge_begin_sweep(merge);
 *     for (struct notice notice; merge_next(merge, &notice);)
 *         act on it;
 *     merge_end_sweep(merge);
 *
 * A sweep applies every event that finished before it began, unless the caller leaves it early. */
#pragma once
#include "collector/ingest/ring_reader.h"

struct merge {
    struct process *process;
    struct model *model;
    VEC(struct ring_reader *) readers; /* by ring number */
    VEC(struct ring_reader *) waiting; /* from here on, this module's own */
    uint64_t horizon;                  /* the sweep applies what is stamped before this */
    bool takes_signals;
    VEC(struct posted_signal {
        uint64_t stamp;
        int sender;
    })
    signals; /* latest first */
    uint32_t signals_seen;
};

static inline struct merge merge_of(struct process *process, struct model *model) {
    return (struct merge){.process = process, .model = model};
}
/* Unmaps the rings, and leaves them to whoever else reads them. */
void merge_release(struct merge *merge);
/* Once the process is gone, gives its rings back to the pool. */
void merge_recycle_rings(struct merge *merge);

/* Returns how full the fullest ring is, out of RING_WORDS. */
uint64_t merge_begin_sweep(struct merge *merge);
/* A sweep that reads the first `count` rings up to those positions, and the others not at all. It
 * leaves signals for a later one. */
void merge_begin_sweep_until(struct merge *merge, const _Atomic uint64_t *positions,
                             uint32_t count);
/* Goes on until the next notice. False when the sweep is over. */
bool merge_next(struct merge *merge, struct notice *notice);
/* Hands the room back to the recorders. */
void merge_end_sweep(struct merge *merge);

/* Whether there are records or signals that no sweep has applied. */
bool merge_has_more(const struct merge *merge);
