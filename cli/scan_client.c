#include "cli/scan_client.h"

#include "cli/command.h"
#include "scan/scanner.h"
#include "scan/stop.h"

#include <fcntl.h>
#include <unistd.h>

void scan_client_announce(const struct remote *remote) {
    char notice[160];
    if (stop_is_long(remote, notice, sizeof notice))
        complain("%s", notice);
}

/* The kernel makes the same test for this file as for ptrace. */
bool scan_client_may_read(const struct remote *remote) {
    int fd = openat(remote->proc_fd, "mem", O_RDONLY | O_CLOEXEC);
    return fd >= 0 && !close(fd);
}

/* The channel's end, or -1 if the collector refuses; as one of version 0.1 does. */
static int await_channel(struct traced traced, int fd) {
    struct control_reply reply;
    struct error ignored;
    int channel_fd = -1;
    client_receive(traced, dup(fd), &reply, &channel_fd, &ignored);
    return channel_fd;
}

bool scan_client_ask(struct traced traced, const char *label, struct control_reply *reply,
                     struct error *err) {
    struct control_request request = {.op = CONTROL_SCAN};
    if (!client_set_label(&request, label, err))
        return false;
    struct remote remote = remote_open(traced.pid);
    scan_client_announce(&remote);
    int fd = scan_client_may_read(&remote) ? client_send(traced, request, err) : -1;
    int channel_fd = fd < 0 ? -1 : await_channel(traced, fd);
    request.op = CONTROL_LEAKS;
    bool ok = channel_fd < 0
                  ? client_ask(traced, request, reply, err)
                  : (scanner_run((struct channel){channel_fd, traced.collector_pid, INT64_MAX},
                                 &remote, err) ||
                     error_wrap(err, "process %d: cannot scan it", traced.pid)) &&
                        client_receive(traced, dup(fd), reply, NULL, err);
    if (fd >= 0)
        close(fd);
    remote_close(&remote);
    return ok;
}
