/* blind_spots.h: the one list of the ways in which the model may differ from the process's heap.
 * Each is a kind of warning. A set of them is a bit for each kind. */
#pragma once
#include "collector/model/model.h"
#include "collector/process/process.h"

#define BLIND_SPOT(kind) (1U << (kind))
#define ALL_BLIND_SPOTS UINT32_MAX

/* Those that hold now, and through which blocks may be live that the model knows nothing of. */
uint32_t blind_spots_hiding_blocks(const struct process *process, const struct model *model);
/* For a set of those that is not empty: one of the causes, and its cure. */
const char *blind_spots_advice(uint32_t set);

/* Adds a warning for each of the set `among` that holds now. */
void blind_spots_add_warnings(const struct process *process, const struct model *model,
                              uint32_t among, struct snapshot *snapshot);
/* Adds the numbers behind them: lost events, the sampling interval, the time paused. */
void blind_spots_add_facts(const struct process *process, const struct model *model,
                           struct snapshot *snapshot);
/* Adds a warning for those that show only once a snapshot's frames have names. Any thread. */
void blind_spots_add_named(struct snapshot *snapshot);
