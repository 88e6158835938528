/* connections.h: bounds what an HTTP server's clients can make it hold. When there is no room the
 * oldest connection is cut, so that idle or slow clients cannot keep others out. */
#pragma once
#include <event2/http.h>

enum { CONNECTION_LIMIT = 128 };

struct connections;

struct connections *connections_new(struct event_base *base, struct evhttp *http);
void connections_free(struct connections *connections);
/* Call it before a reply. Replies with the same `body_id` share one copy of their body. */
void connections_note_reply(struct connections *connections, struct evhttp_request *request,
                            uint64_t body_id, size_t bytes);
