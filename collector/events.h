/* events.h: gathers the event log's chunks, and hands them to the writer. Draining thread only. */
#pragma once
#include "snapshot/event_codec.h"

/* For a new process, forked or not. */
void events_start(void);
/* Fills in the time and the thread. Only while heap.logs_events. */
void events_add(struct event event);
/* For what is never sampled. Does nothing unless there is a log. */
void events_add_plain(enum event_kind kind, uint64_t address, uint64_t size, uint32_t stack);
/* After each round of a process that leaves files. Returns the milliseconds until it is next due.
 */
int64_t events_tick(void);
/* With each exit snapshot. */
void events_mark_end(void);
