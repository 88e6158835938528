#include "client/connection.h"

#include "base/files.h"
#include "base/mounts.h"
#include "base/proc.h"
#include "base/pulse.h"
#include "base/text.h"
#include "heaps/recorded/channel.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

enum {
    SILENCE_MS = 8000,
    SILENCE_AT_END_MS = 30000, /* it then does nothing but wait for the disk */
    QUICK_LIMIT_MS = 30000,
    WORK_LIMIT_MS = 300000,
};
#define LIVE_VIEW_LIMIT_BYTES (1ULL << 30)

/* Anyone can bind any abstract name, or call a process as ours are called. */
static bool is_genuine(struct connection *connection) {
    struct traced traced = connection->traced;
    int64_t uid = traced.transport->find_peer(connection->fd, traced);
    int64_t process = proc_status_number(traced.pid, "Tgid", 10);
    if (uid < 0 || (process > 0 && process != traced.pid)) /* a thread's id would pass for a pid */
        return false;
    connection->uid = (uid_t)uid;
    return !uid || uid == geteuid() || uid == proc_status_number(traced.pid, "Uid", 10);
}

/* Call it before the request, as a collector may end once it has answered. One that we may not look
 * into is of our own user, or has its paths checked by their owner alone. */
static int open_root(int collector_pid) {
    int fd = proc_open(collector_pid, "root", O_PATH | O_DIRECTORY);
    if (fd < 0 && errno == EACCES)
        return open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    return fd;
}

bool client_set_label(struct control_request *request, const char *label, struct error *err) {
    if (label && strlen(label) >= sizeof request->label)
        return error_set(err, "--label: it is longer than the limit of %zu bytes",
                         sizeof request->label - 1);
    snprintf(request->label, sizeof request->label, "%s", text_or(label, ""));
    return true;
}

bool client_send(struct connection *connection, struct traced traced,
                 struct control_request request, struct error *err) {
    request.version = CONTROL_VERSION;
    *connection = (struct connection){
        .traced = traced, .op = request.op, .root_fd = open_root(traced.collector_pid)};
    connection->fd = traced.transport->send(traced, &request);
    if (connection->fd < 0) {
        bool is_stuck = errno == EBUSY || errno == EAGAIN; /* on earlier requests */
        error_format_errno(err, "cannot reach the collector of process %d", traced.pid);
        err->kind = is_stuck ? ERROR_NO_ANSWER : ERROR_OTHER;
    } else if (!is_genuine(connection)) {
        error_format(err, "the socket for process %d belongs to someone else", traced.pid);
    } else {
        return true;
    }
    client_hang_up(connection);
    return false;
}

void client_hang_up(struct connection *connection) {
    if (connection->fd >= 0)
        close(connection->fd);
    if (connection->root_fd >= 0)
        close(connection->root_fd);
    connection->fd = connection->root_fd = -1;
}

int64_t client_work_limit_ms(int pid) {
    return WORK_LIMIT_MS + proc_status_number(pid, "VmRSS", 10) * 1024 / SCAN_LEAST_BYTES_PER_MS;
}

static int64_t usual_limit_ms(const struct connection *connection) {
    enum control_op op = connection->op;
    if (op == CONTROL_STATUS || op == CONTROL_PAUSE || op == CONTROL_RESUME)
        return QUICK_LIMIT_MS;
    return client_work_limit_ms(connection->traced.pid);
}

static bool blame(struct traced traced, enum error_kind kind, const char *what, struct error *err) {
    error_format(err, "the collector of process %d (pid %d) %s", traced.pid, traced.collector_pid,
                 what);
    err->kind = kind;
    return false;
}

/* A `limit_ms` of 0 is the request's own. */
static bool await_reply(const struct connection *connection, int64_t limit_ms, struct error *err) {
    static const char *const failures[] = {
        [PULSE_SILENT] = "does not answer, and shows no sign of life; a debugger may hold it",
        [PULSE_STOPPED] = "is stopped",
        [PULSE_OVERDUE] = "does not answer in time"};
    struct pulse pulse = {.pid = connection->traced.collector_pid,
                          .patience_ms =
                              connection->op == CONTROL_AWAIT_END ? SILENCE_AT_END_MS : SILENCE_MS,
                          .limit_ms = limit_ms};
    if (!limit_ms)
        pulse.limit_ms = usual_limit_ms(connection);
    if (pulse_await(&pulse, connection->fd, POLLIN))
        return true;
    return blame(connection->traced, ERROR_NO_ANSWER, failures[pulse.failure], err);
}

/* A collector's directory is under its own root, has no link in its path, and is its own. The last
 * is not asked of our own user's, since some file systems give all files one owner. */
static bool pin_folder(const struct connection *connection, const char *path, struct pin *pin) {
    if (*path != '/')
        return false;
    int fd = file_open_beneath(connection->root_fd, path, O_PATH | O_DIRECTORY);
    if (fd < 0)
        return false;
    struct stat folder;
    bool is_its_own =
        !fstat(fd, &folder) && (folder.st_uid == connection->uid || connection->uid == geteuid());
    if (is_its_own)
        *pin = pin_of(&folder, true);
    close(fd);
    return is_its_own;
}

static bool check_path(const struct connection *connection, struct reply *reply,
                       struct error *err) {
    char *path = reply->told.text;
    if (connection->op == CONTROL_STATUS || connection->op == CONTROL_AWAIT_END) {
        if (!pin_folder(connection, path, &reply->pin)) /* it may just have been removed */
            *path = 0;
    } else if (*path) {
        char *folder = strndupa(path, (size_t)(text_basename(path) - path));
        if (!pin_folder(connection, folder, &reply->pin))
            return blame(connection->traced, ERROR_OTHER,
                         "names a folder that is gone, or is not its own", err);
    }
    mounts_translate(connection->traced.collector_pid, path);
    return true;
}

static bool receive_within(const struct connection *connection, int64_t limit_ms,
                           struct reply *reply, struct control_passed *passed, struct error *err) {
    struct traced traced = connection->traced;
    struct control_reply *told = &reply->told;
    *reply = (struct reply){0};
    if (passed)
        *passed = CONTROL_NOTHING_PASSED;
    if (!await_reply(connection, limit_ms, err))
        return false;
    struct control_passed carried;
    ssize_t got = control_receive_reply(connection->fd, told, &carried);
    if (got < 0 && errno == ECONNRESET) /* a refusal leaves our request unread */
        got = control_receive_reply(connection->fd, told, &carried);
    bool is_understood = got == sizeof *told && told->version == CONTROL_VERSION;
    carried = traced.transport->take(traced, carried, passed && is_understood && !told->failed);
    if (passed)
        *passed = carried;
    if (!is_understood)
        *told = (struct control_reply){0};
    if (got <= 0)
        return blame(traced, ERROR_OTHER, "ended without answering", err);
    if (!is_understood)
        return blame(traced, ERROR_OTHER_VERSION,
                     "is of another version than this mtracer, " MTRACE_VERSION
                     "; use the mtracer that came with it, or restart the program",
                     err);
    told->text[sizeof told->text - 1] = told->command[sizeof told->command - 1] = 0;
    if (told->failed)
        return error_set(err, "process %d: %.1900s", traced.pid, told->text);
    if (passed) /* such a reply has no path */
        *told->text = 0;
    return check_path(connection, reply, err);
}

bool client_receive(const struct connection *connection, struct reply *reply,
                    struct control_passed *passed, struct error *err) {
    return receive_within(connection, 0, reply, passed, err);
}

static bool ask_within(struct traced traced, struct control_request request, int limit_ms,
                       struct reply *reply, struct control_passed *passed, struct error *err) {
    struct connection connection;
    if (limit_ms && proc_state(traced.collector_pid) == 'T') {
        error_format(err, "its collector (pid %d) is stopped", traced.collector_pid);
        err->kind = ERROR_NO_ANSWER;
        return false;
    }
    if (!client_send(&connection, traced, request, err))
        return false;
    bool ok = receive_within(&connection, limit_ms, reply, passed, err);
    client_hang_up(&connection);
    return ok;
}

bool client_ask(struct traced traced, struct control_request request, struct reply *reply,
                struct error *err) {
    return ask_within(traced, request, 0, reply, NULL, err);
}

bool client_ask_briefly(struct traced traced, enum control_op op, int patience_ms,
                        struct reply *reply, struct error *err) {
    return ask_within(traced, (struct control_request){.op = op}, patience_ms, reply, NULL, err);
}

bool client_fetch(struct traced traced, enum control_op op, int patience_ms, struct buffer *snap,
                  struct error *err) {
    struct reply reply;
    struct control_passed passed;
    if (!ask_within(traced, (struct control_request){.op = op}, patience_ms, &reply, &passed, err))
        return false;
    /* Only a file in memory has seals. Any other could make a read wait. */
    bool ok;
    if (fcntl(passed.in, F_GET_SEALS) >= 0)
        ok = place_read_whole(passed.in, LIVE_VIEW_LIMIT_BYTES, snap, err);
    else
        ok = error_set(err, "it is no file in memory");
    close(passed.in);
    if (passed.out != passed.in)
        close(passed.out);
    if (!ok)
        return error_wrap(err, "the answer of the collector of process %d", traced.pid);
    return true;
}
