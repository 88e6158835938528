#include "cli/client.h"

#include "base/files.h"
#include "protocol/settings.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static int by_pid(const void *left, const void *right) {
    const struct traced *a = left, *b = right;
    return a->pid != b->pid ? ORDER(a->pid, b->pid) : ORDER(a->collector_pid, b->collector_pid);
}

struct traced_list client_list(void) {
    struct traced_list list = {0};
    struct buffer sockets = {0};
    file_read(AT_FDCWD, "/proc/net/unix", &sockets);
    struct traced traced;
    for (char *rest = buffer_text(&sockets), *line; (line = strsep(&rest, "\n"));)
        if (strstr(line, " 00010000 ") &&
            control_parse_name(line, &traced.pid, &traced.collector_pid)) /* listening */
            VEC_PUSH(list, traced);
    VEC_FREE(sockets);
    VEC_SORT(list, by_pid);
    return list;
}

bool client_parse_pid(const char *text, int *pid, struct error *err) {
    if (!settings_parse_count(text, 1, INT_MAX, (uint32_t *)pid))
        return error_set(err, "\"%s\" is not a process id; `mtracer ps` lists the traced ones",
                         text);
    return !kill(*pid, 0) || errno != ESRCH || error_set(err, "there is no process %d", *pid);
}

/* After `mtracer run app &`, the shell's $! is mtracer's pid. */
static int program_run_by(int pid, const struct traced_list *list) {
    bool is_mtracer = !strcmp(proc_name(pid).text, "mtracer");
    VEC_EACH (traced, *list)
        if (is_mtracer && proc_status_number(traced->pid, "PPid", 10) == pid)
            return traced->pid;
    return pid;
}

bool client_find(const char *pid_text, struct traced *traced, struct error *err) {
    *traced = (struct traced){0};
    if (!client_parse_pid(pid_text, &traced->pid, err))
        return false;
    struct traced_list list = client_list();
    traced->pid = program_run_by(traced->pid, &list);
    struct control_reply reply;
    error_format(err,
                 "process %d is not traced: use `mtracer attach`, or start it under `mtracer run`",
                 traced->pid);
    err->kind = ERROR_NOT_TRACED;
    for (size_t i = list.count; i-- && !traced->collector_pid;)
        if (list.items[i].pid == traced->pid &&
            client_ask(list.items[i], (struct control_request){.op = CONTROL_STATUS}, &reply, err))
            *traced = list.items[i];
    VEC_FREE(list);
    return traced->collector_pid;
}

/* Anyone can bind any abstract name, so the one who did must be who the name says. */
static bool is_genuine(int fd, struct traced traced) {
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) || peer.pid != traced.collector_pid)
        return false;
    return !peer.uid || peer.uid == geteuid() ||
           peer.uid == proc_status_number(traced.pid, "Uid", 10);
}

bool client_set_label(struct control_request *request, const char *label, struct error *err) {
    return !label ||
           (size_t)snprintf(request->label, sizeof request->label, "%s", label) <
               sizeof request->label ||
           error_set(err, "--label: it is longer than the limit of %zu bytes",
                     sizeof request->label - 1);
}

int client_send(struct traced traced, struct control_request request, struct error *err) {
    int fd = control_connect(traced.pid, traced.collector_pid);
    if (fd < 0) {
        error_format_errno(err, "cannot reach the collector of process %d", traced.pid);
        return -1;
    }
    if (!is_genuine(fd, traced)) {
        error_format(err, "the socket for process %d belongs to someone else", traced.pid);
        close(fd);
        return -1;
    }
    request.version = CONTROL_VERSION;
    send(fd, &request, sizeof request, MSG_NOSIGNAL); /* a refusal may have come already */
    return fd;
}

bool client_receive(struct traced traced, int fd, struct control_reply *reply, int *passed_fd,
                    struct error *err) {
    bool stopped = false;
    while (!stopped && poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 1000) <= 0)
        stopped = proc_state(traced.collector_pid) == 'T';
    ssize_t got = control_receive_reply(fd, reply, passed_fd);
    if (got < 0 && errno == ECONNRESET) /* a refusal leaves our request unread */
        got = control_receive_reply(fd, reply, passed_fd);
    close(fd);
    if (got != sizeof *reply || reply->version != CONTROL_VERSION)
        return error_set(err, "the collector of process %d (pid %d) %s", traced.pid,
                         traced.collector_pid,
                         stopped   ? "is stopped"
                         : got > 0 ? "is of another version"
                                   : "ended without answering");
    reply->text[sizeof reply->text - 1] = reply->command[sizeof reply->command - 1] = 0;
    return !reply->failed || error_set(err, "process %d: %.1900s", traced.pid, reply->text);
}

bool client_ask(struct traced traced, struct control_request request, struct control_reply *reply,
                struct error *err) {
    int fd = client_send(traced, request, err);
    return fd >= 0 && client_receive(traced, fd, reply, NULL, err);
}
