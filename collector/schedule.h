/* schedule.h: decides when a snapshot is taken, which are kept, and whether a process leaves files
 * at all. Draining thread only. */
#pragma once
#include "collector/feed.h"

/* For a new process, forked or not. */
void schedule_start(void);
/* After each round. Returns the milliseconds until it next has something to do. It may return in a
 * forked collector. */
int64_t schedule_tick(void);

/* `sender` is as in process_block.h, and only a claim. */
void schedule_signal(int sender);
/* Either `client_fd` or `asker` is told when the files are whole. */
void schedule_request(const char *label, int client_fd, struct ring *asker);
/* Like a round, it may return in a forked collector. */
void schedule_scan(const char *label, int client_fd);
void schedule_exit_call(struct feed *feed, int status);
void schedule_detach(struct feed *feed);
void schedule_peek(int client_fd);
void schedule_log_helpers(void);
/* The process is gone: returns when its files are whole. */
void schedule_finish(void);
