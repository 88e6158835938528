#include "client/scans.h"

#include "base/now.h"
#include "client/collectors.h"
#include "client/inspections.h"
#include "scan/driver.h"
#include "scan/stop.h"

#include <signal.h>
#include <unistd.h>

/* Our scan tells the collector of the process's memory. A collector of the user who started a
 * setuid program could not have read that, and so must scan by itself. */
static bool may_scan_for(struct traced traced, const struct remote *remote) {
    int64_t peer = proc_status_number(traced.collector_pid, "Uid", 10);
    if (!remote_may_read(remote))
        return false;
    return !peer || peer == geteuid() || proc_ranks_with(traced.pid, traced.collector_pid);
}

static bool scan(const struct connection *connection, const struct remote *remote,
                 const struct debug_search *search, struct error *err) {
    struct reply offer;
    struct control_passed ends;
    if (!client_receive(connection, &offer, &ends, err))
        return false;
    struct channel channel = {.in_fd = ends.in,
                              .out_fd = ends.out,
                              .peer_pid = connection->traced.collector_pid,
                              .deadline_ms = now_ms() + client_work_limit_ms(remote->pid)};
    sighandler_t before = signal(SIGPIPE, SIG_IGN);
    bool ok = scan_for_collector(channel, remote, search, false, err);
    signal(SIGPIPE, before);
    if (!ok)
        return error_wrap(err, "process %d: cannot scan it", remote->pid);
    return true;
}

/* We are the scanner if we may read the process; else the collector starts one. The reply's text is
 * the path of the snapshot. */
static bool scan_traced(const struct scan_request *request, struct traced traced,
                        struct reply *reply, struct error *err) {
    struct control_request asked = {.op = CONTROL_LEAKS};
    if (!client_set_label(&asked, request->label, err))
        return false;
    struct remote remote = remote_open(traced.pid);
    char notice[STOP_NOTICE_BYTES];
    if (stop_is_long(&remote, notice, sizeof notice))
        request->notify(notice);
    if (may_scan_for(traced, &remote))
        asked.op = CONTROL_SCAN;
    struct connection connection;
    bool ok = client_send(&connection, traced, asked, err);
    if (ok && asked.op == CONTROL_SCAN)
        ok = scan(&connection, &remote, request->search, err);
    if (ok)
        ok = client_receive(&connection, reply, NULL, err);
    client_hang_up(&connection);
    remote_close(&remote);
    return ok;
}

struct place client_scan(const struct scan_request *request, int pid, struct error *err) {
    struct traced traced;
    struct reply reply;
    bool is_traced = client_find(pid, &traced, err);
    if (is_traced && scan_traced(request, traced, &reply, err))
        return (struct place){.path = arena_strdup(request->home, reply.told.text),
                              .pin = reply.pin};
    bool falls_back = is_traced ? request->takes_any_answer : err->kind == ERROR_OUT_OF_REACH;
    if (falls_back)
        request->notify(
            arena_printf(request->home, "%s; it is read as if it were not traced", err->text));
    else if (is_traced || err->kind != ERROR_NOT_TRACED)
        return (struct place){0};
    return client_inspect_process(request, traced.pid, err);
}
