/* client.h: finds collectors and talks to them. */
#pragma once
#include "base/alloc.h"
#include "base/error.h"
#include "base/proc.h"
#include "protocol/control.h"

#include "base/buffer.h"

/* The pids are as we see them. Those in a reply are as its collector does. */
struct traced {
    int pid, collector_pid;
    bool uses_pipes;
};

struct traced_list {
    struct traced *items;
    size_t count, capacity;
};

/* By pid. After an exec a pid may appear twice for a moment, the newer collector last. */
struct traced_list client_list(void);
static inline bool client_is_replaced(const struct traced_list *list, const struct traced *traced) {
    return traced + 1 < list->items + list->count && traced[1].pid == traced->pid;
}
/* Parses a pid and finds its collector; or says why it has none. */
bool client_find(const char *pid_text, struct traced *traced, struct error *err);
bool client_parse_pid(const char *text, int *pid, struct error *err);

/* `label` may be NULL. */
bool client_set_label(struct control_request *request, const char *label, struct error *err);
/* Returns the connection on which the reply will come, or -1. */
int client_send(struct traced traced, struct control_request request, struct error *err);
/* Closes `fd`. Waits for as long as the collector is not stopped. A path in the reply is one of
 * ours. `passed` may be NULL. */
bool client_receive(struct traced traced, int fd, struct control_reply *reply,
                    struct control_passed *passed, struct error *err);
bool client_ask(struct traced traced, struct control_request request, struct control_reply *reply,
                struct error *err);
/* Gives up after that time with ERROR_NO_ANSWER, so that one collector that is stuck does not
 * hide all the others. */
bool client_ask_briefly(struct traced traced, enum control_op op, int patience_ms,
                        struct control_reply *reply, struct control_passed *passed,
                        struct error *err);
/* Reads the file that a reply has handed over, and closes it. */
struct buffer client_read_passed(struct control_passed passed);
/* `status` is that process's. */
bool client_descends_from(struct traced traced, const struct control_reply *status, int ancestor);
