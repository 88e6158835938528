/* capture.h: copies the model into snapshots that lack only their frames, quickly enough that the
 * rings do not fill. It changes nothing. Main thread only. */
#pragma once
#include "collector/model/model.h"
#include "collector/process/process.h"

struct capture {
    struct snapshot *now;
    struct snapshot *peak; /* NULL unless capture_add_peak was called */
    uint32_t *paths;       /* of each stack, in both; in the arena of `now` */
};

/* The figures and the timeline. */
struct capture capture_present(const struct process *process, const struct model *model,
                               const char *name);
void capture_add_ages(struct capture *capture, const struct model *model);
void capture_add_ending(struct capture *capture, const struct process *process);
void capture_add_peak(struct capture *capture, const struct process *process,
                      const struct model *model);

/* For the event log: the stacks from `first_stack` on, with no figures. */
struct capture capture_new_stacks(const struct process *process, const struct model *model,
                                  size_t first_stack);
/* For the event log: all stacks, with the figures that the log starts from. */
struct capture capture_baseline(const struct process *process, const struct model *model);
