/* capture.h: copies the model into snapshots that lack only their frames, quickly enough that the
 * rings do not fill. It changes nothing. Main thread only. */
#pragma once
#include "collector/output/stack_set.h"
#include "collector/process/process.h"

#define CAPTURE_PACKED (UINT32_MAX - 1)
#define CAPTURE_ABSENT UINT32_MAX

/* Empty when zeroed. */
struct capture {
    struct snapshot *now;
    struct snapshot *peak; /* NULL unless capture_add_peak was called */
    struct stack_set now_stacks, peak_stacks;
    struct stable_array paths; /* borrowed from the model */
    /* By the model's stack: its number in `now`, or CAPTURE_PACKED, or CAPTURE_ABSENT. */
    VEC(uint32_t) numbers;
    bool is_short_lived; /* it is of a descendant that has not run for long */
};

enum capture_option {
    CAPTURE_AGES = 1,
    CAPTURE_FOR_SCAN = 2, /* every stack with live blocks is spelled out */
};
/* The figures and the timeline. */
struct capture capture_present(const struct process *process, const struct model *model,
                               const char *name, unsigned options);
void capture_add_ending(struct capture *capture, const struct process *process);
void capture_add_peak(struct capture *capture, const struct process *process,
                      const struct model *model);
/* What the division of RSS has found, in rising order of the model's stacks. False for a stack that
 * is newer than the capture. */
bool capture_add_pages(struct capture *capture, uint32_t stack,
                       const int64_t figures[FIGURE_COUNT]);
/* Any thread may call it. */
void capture_add_no_scan(struct capture *capture, enum message_kind kind, const char *cause);
/* Any thread may call it. */
void capture_release(struct capture *capture);

/* For the event log: those stacks, spelled out, with no figures. */
struct capture capture_new_stacks(const struct process *process, const struct model *model,
                                  const uint32_t *stacks, size_t count);
/* For the event log: all stacks, spelled out, with the figures that the log starts from. */
struct capture capture_baseline(const struct process *process, const struct model *model);
