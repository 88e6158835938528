/* libevent 2.1 does not count its connections, nor say when one ends. So each is known here by its
 * descriptor and its socket's inode, and is cut by `shutdown`, which libevent takes for the
 * client's doing. */
#include "cli/serve/connections.h"

#include "base/alloc.h"

#include <event2/bufferevent.h>
#include <event2/event.h>
#include <sys/socket.h>
#include <sys/stat.h>

enum { HEADER_BYTES = 16 << 10, HELD_BYTES = 64 << 20, IDLE_SECONDS = 30 };

struct connection {
    int fd;
    ino_t inode;
    uint64_t body_id;
    size_t body_bytes;
};

struct connections {
    VEC(struct connection) open; /* the oldest first */
    struct bufferevent *newest;  /* until it has its descriptor */
    struct event *after_accept;
};

static ino_t inode_of(int fd) {
    struct stat status;
    if (fstat(fd, &status))
        return 0;
    return status.st_ino;
}

static void forget_closed(struct connections *connections) {
    for (size_t i = connections->open.count; i--;)
        if (inode_of(connections->open.items[i].fd) != connections->open.items[i].inode)
            VEC_REMOVE(connections->open, i);
}

static void cut(struct connections *connections, size_t at) {
    shutdown(connections->open.items[at].fd, SHUT_RDWR);
    VEC_REMOVE(connections->open, at);
}

static void enter_newest(evutil_socket_t unused, short events, void *context) {
    (void)unused, (void)events;
    struct connections *connections = context;
    if (!connections->newest)
        return;
    int fd = bufferevent_getfd(connections->newest);
    connections->newest = NULL;
    if (fd < 0)
        return;
    if (connections->open.count >= CONNECTION_LIMIT)
        forget_closed(connections);
    if (connections->open.count >= CONNECTION_LIMIT)
        cut(connections, 0);
    VEC_PUSH(connections->open, (struct connection){.fd = fd, .inode = inode_of(fd)});
}

static struct bufferevent *on_accept(struct event_base *base, void *context) {
    struct connections *connections = context;
    enter_newest(-1, 0, connections);
    connections->newest = bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE);
    if (!connections->newest)
        out_of_memory();
    bufferevent_setwatermark(connections->newest, EV_READ, 0, 2UL * HEADER_BYTES);
    event_active(connections->after_accept, 0, 0);
    return connections->newest;
}

struct connections *connections_new(struct event_base *base, struct evhttp *http) {
    struct connections *connections = must_calloc(1, sizeof *connections);
    connections->after_accept = event_new(base, -1, 0, enter_newest, connections);
    evhttp_set_bevcb(http, on_accept, connections);
    evhttp_set_max_headers_size(http, HEADER_BYTES);
    evhttp_set_max_body_size(http, HEADER_BYTES);
    evhttp_set_timeout(http, IDLE_SECONDS);
    return connections;
}

void connections_free(struct connections *connections) {
    event_free(connections->after_accept);
    VEC_FREE(connections->open);
    free(connections);
}

/* -1 if its connection has gone. */
static int descriptor_of(struct evhttp_request *request) {
    struct evhttp_connection *link = evhttp_request_get_connection(request);
    if (!link)
        return -1;
    return bufferevent_getfd(evhttp_connection_get_bufferevent(link));
}

static bool younger_one_shares_body(const struct connections *connections, size_t at) {
    for (size_t later = at + 1; later < connections->open.count; later++)
        if (connections->open.items[later].body_id == connections->open.items[at].body_id)
            return true;
    return false;
}

/* Counts each body but the newest once, from the youngest connection on. Once they are over
 * HELD_BYTES, it cuts the connections that hold yet another. */
static void cut_excess(struct connections *connections, uint64_t newest_body_id) {
    size_t held = 0;
    for (size_t i = connections->open.count; i--;) {
        const struct connection *connection = &connections->open.items[i];
        if (connection->body_id == newest_body_id || !connection->body_bytes ||
            younger_one_shares_body(connections, i))
            continue;
        if (held > HELD_BYTES)
            cut(connections, i);
        else
            held += connection->body_bytes;
    }
}

void connections_note_reply(struct connections *connections, struct evhttp_request *request,
                            uint64_t body_id, size_t bytes) {
    int fd = descriptor_of(request);
    forget_closed(connections);
    VEC_EACH (connection, connections->open) {
        if (connection->fd == fd) {
            connection->body_id = body_id;
            connection->body_bytes = bytes;
        }
    }
    cut_excess(connections, body_id);
}
