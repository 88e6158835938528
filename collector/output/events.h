/* events.h: cuts the events that the model logs into packets, and hands those to the writer.
 * Without MTRACE_EVENTS it does nothing. Main thread only. */
#pragma once
#include "collector/output/writer.h"

/* The fields are this module's own. */
struct events {
    const struct process *process;
    struct model *model;
    struct writer *writer;
    struct heap_log log;
    struct capture baseline; /* what a forked child starts with, until it is written */

    uint64_t logged_warnings; /* a hash of them */
};

/* Has the model log into `events`, which must not move from then on. */
void events_start(struct events *events, const struct process *process, struct model *model,
                  struct writer *writer);
/* In a forked collector: drops what the parent's has yet to write. */
void events_release(struct events *events);
/* After each sweep of a process that keeps files. Returns the milliseconds until it is next due. */
int64_t events_tick(struct events *events, bool is_exit_written);
/* Sends all that is pending to the writer. */
void events_flush(struct events *events);
/* With each exit snapshot. */
void events_mark_end(struct events *events);
