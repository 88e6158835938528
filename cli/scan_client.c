#include "cli/scan_client.h"

#include "cli/command.h"
#include "scan/scanner.h"
#include "scan/stop.h"

#include <fcntl.h>
#include <signal.h>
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

/* Its `fd` is -1 if the collector refuses; as one of version 0.1 does. */
static struct channel await_channel(struct traced traced, int fd) {
    struct control_reply reply;
    struct error ignored;
    struct control_passed ends;
    client_receive(traced, dup(fd), &reply, &ends, &ignored);
    return (struct channel){ends.in, traced.collector_pid, INT64_MAX, ends.out < 0 ? 0 : ends.out};
}

static bool scan(struct channel channel, const struct remote *remote, struct error *err) {
    sighandler_t before = signal(SIGPIPE, SIG_IGN);
    bool ok = scanner_run(channel, remote, err);
    signal(SIGPIPE, before);
    return ok || error_wrap(err, "process %d: cannot scan it", remote->pid);
}

bool scan_client_ask(struct traced traced, const char *label, struct control_reply *reply,
                     struct error *err) {
    struct control_request request = {.op = CONTROL_SCAN};
    if (!client_set_label(&request, label, err))
        return false;
    struct remote remote = remote_open(traced.pid);
    scan_client_announce(&remote);
    int fd = scan_client_may_read(&remote) ? client_send(traced, request, err) : -1;
    struct channel channel = fd < 0 ? (struct channel){-1} : await_channel(traced, fd);
    request.op = CONTROL_LEAKS;
    bool ok = channel.fd < 0 ? client_ask(traced, request, reply, err)
                             : scan(channel, &remote, err) &&
                                   client_receive(traced, dup(fd), reply, NULL, err);
    if (fd >= 0)
        close(fd);
    remote_close(&remote);
    return ok;
}
