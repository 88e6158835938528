/* collectors.h: finds collectors and talks to them. */
#pragma once
#include "base/alloc.h"
#include "base/error.h"
#include "base/proc.h"
#include "protocol/control.h"

#include "base/buffer.h"
#include "base/place.h"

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
/* One request, and its replies. */
struct connection {
    struct traced traced;
    enum control_op op;
    int fd;
    int root_fd; /* the collector's, in which its paths are checked */
    uid_t uid;   /* the collector's */
};

/* A path in `told` is one of ours, and leads to a folder of that collector's or to a file in it. */
struct reply {
    struct control_reply told;
    struct pin pin;
};

static inline struct place reply_place(const struct reply *reply) {
    return (struct place){reply->told.text, reply->pin};
}

/* After a failure there is nothing to hang up. */
bool client_send(struct connection *connection, struct traced traced,
                 struct control_request request, struct error *err);
/* Fails with ERROR_NO_ANSWER after 8 s with no sign of life from the collector, or once it has
 * taken far longer than that request can need. `passed` may be NULL. */
bool client_receive(const struct connection *connection, struct reply *reply,
                    struct control_passed *passed, struct error *err);
void client_hang_up(struct connection *connection);
/* How long the scan or the snapshot of that process may take at most. */
int64_t client_work_limit_ms(int pid);

/* All three steps. */
bool client_ask(struct traced traced, struct control_request request, struct reply *reply,
                struct error *err);
/* Gives up after that time with ERROR_NO_ANSWER, so that one collector that is stuck does not
 * hide all the others. */
bool client_ask_briefly(struct traced traced, enum control_op op, int patience_ms,
                        struct reply *reply, struct error *err);
/* Asks for a snapshot that is in no folder, and reads it. A `patience_ms` of 0 is the usual one. */
bool client_fetch(struct traced traced, enum control_op op, int patience_ms, struct buffer *snap,
                  struct error *err);
/* `status` is that process's. */
bool client_descends_from(struct traced traced, const struct control_reply *status, int ancestor);
