/* connection.h: one request to a collector, and its replies. That may be another user's, or only
 * pose as one, so nothing that it says is taken on trust. */
#pragma once
#include "base/buffer.h"
#include "base/error.h"
#include "base/place.h"
#include "client/transport.h"
#include "protocol/control.h"

/* `label` may be NULL. */
bool client_set_label(struct control_request *request, const char *label, struct error *err);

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

/* Sends the request, receives its reply and hangs up. */
bool client_ask(struct traced traced, struct control_request request, struct reply *reply,
                struct error *err);
/* Gives up after `patience_ms` with ERROR_NO_ANSWER, so that one collector that is stuck does not
 * hide all the others. */
bool client_ask_briefly(struct traced traced, enum control_op op, int patience_ms,
                        struct reply *reply, struct error *err);
/* Asks for a snapshot that is in no folder, and reads it. A `patience_ms` of 0 is the usual one. */
bool client_fetch(struct traced traced, enum control_op op, int patience_ms, struct buffer *snap,
                  struct error *err);
