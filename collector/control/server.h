/* server.h: the thread that takes requests from clients, and watches for the process's
 * death. For both it rings the doorbell, as the main thread can wait only on a futex. */
#pragma once
#include "collector/output/log.h"
#include "protocol/control.h"

struct client {
    int fd, pid; /* the pid is 0 if it is not known */
    struct control_request request;
};

struct server;

struct server *server_start(struct process *process, struct log *log);
/* Stops the thread. Requests that it took are still handed out. */
void server_stop(struct server *server);

/* Moves up to `limit` waiting requests to `clients`. */
size_t server_take(struct server *server, struct client *clients, size_t limit);
bool server_saw_death(const struct server *server);
/* How many descendants have reported that they left no files. */
int64_t server_helper_count(const struct server *server);
