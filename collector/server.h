/* server.h: the thread that takes requests from the control socket and watches for the process's
 * death. Both ring the doorbell, as the draining thread can wait only on a futex. */
#pragma once
#include "protocol/control.h"

#include <stddef.h>

struct client {
    int fd;
    struct control_request request;
};

void server_start(void);
/* Stops the thread. Requests that it took are still handed out. */
void server_stop(void);
/* Moves up to `limit` waiting requests to `clients`. */
size_t server_take(struct client *clients, size_t limit);
bool server_saw_death(void);
/* How many descendants have reported that they left no files. */
int64_t server_helper_count(void);
/* Whether the collector of one of them had become the process's child. */
bool server_saw_adoption(void);
/* Sends `reply` with `text` in it, and hangs up. Any thread. */
void server_reply(int fd, struct control_reply *reply, const char *text);

/* The same, with a copy of `passed_fd` unless that is -1. */
void server_reply_with(int fd, struct control_reply *reply, const char *text, int passed_fd);

void server_before_fork(void);
void server_after_fork(bool in_child);
