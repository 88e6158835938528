/* The usual way to a collector: its abstract socket. */
#include "base/files.h"
#include "client/transport.h"

#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static void list_collectors(struct traced_list *list) {
    static const char listening_flags[] = " 00010000 ";
    struct buffer sockets = {0};
    file_read(AT_FDCWD, "/proc/net/unix", &sockets);
    struct traced traced = {.transport = &socket_transport};
    for (char *rest = buffer_text(&sockets); rest;) {
        char *line = strsep(&rest, "\n");
        if (strstr(line, listening_flags) &&
            control_parse_name(line, &traced.pid, &traced.collector_pid))
            VEC_PUSH(*list, traced);
    }
    VEC_FREE(sockets);
}

static int64_t find_peer(int fd, struct traced traced) {
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) || peer.pid != traced.collector_pid)
        return -1;
    return peer.uid;
}

/* A request holds no secret, so it may go before the peer is known. */
static int send_request(struct traced traced, const struct control_request *request) {
    int fd = control_connect(traced.pid, traced.collector_pid);
    if (fd >= 0) /* this fails if a refusal has come already */
        send(fd, request, sizeof *request, MSG_NOSIGNAL);
    return fd;
}

static struct control_passed take(struct traced traced, struct control_passed passed,
                                  bool is_wanted) {
    (void)traced;
    if (is_wanted)
        return (struct control_passed){.in = passed.in, .out = passed.in};
    if (passed.in >= 0)
        close(passed.in);
    return CONTROL_NOTHING_PASSED;
}

const struct transport socket_transport = {
    .list = list_collectors, .send = send_request, .find_peer = find_peer, .take = take};
