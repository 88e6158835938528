#include "cli/scan_client.h"

#include "base/now.h"
#include "cli/command.h"
#include "scan/scanner.h"
#include "scan/stop.h"

#include <signal.h>
#include <unistd.h>

void scan_client_announce(const struct remote *remote) {
    char notice[160];
    if (stop_is_long(remote, notice, sizeof notice))
        complain("%s", notice);
}

/* The kernel makes the same test for its mem file as for ptrace. */
bool scan_client_may_read(const struct remote *remote) {
    return remote->mem_fd >= 0;
}

/* Our scan tells the collector of the process's memory. A collector of the user who started a
 * setuid program could not have read that, and so must scan by itself. */
static bool may_scan_for(struct traced traced, const struct remote *remote) {
    int64_t peer = proc_status_number(traced.collector_pid, "Uid", 10);
    if (!scan_client_may_read(remote))
        return false;
    return !peer || peer == geteuid() || proc_ranks_with(traced.pid, traced.collector_pid);
}

static bool scan(const struct connection *connection, const struct remote *remote,
                 const struct debug_search *search, struct error *err) {
    struct reply offer;
    struct control_passed ends;
    if (!client_receive(connection, &offer, &ends, err))
        return false;
    struct channel channel = {.fd = ends.in,
                              .peer_pid = connection->traced.collector_pid,
                              .deadline_ms = now_ms() + client_work_limit_ms(remote->pid),
                              .out_fd = ends.out < 0 ? 0 : ends.out};
    sighandler_t before = signal(SIGPIPE, SIG_IGN);
    bool ok = scanner_run(channel, remote, search, false, err);
    signal(SIGPIPE, before);
    return ok || error_wrap(err, "process %d: cannot scan it", remote->pid);
}

bool scan_client_ask(struct traced traced, const char *label, const struct debug_search *search,
                     struct reply *reply, struct error *err) {
    struct control_request request = {.op = CONTROL_LEAKS};
    if (!client_set_label(&request, label, err))
        return false;
    struct remote remote = remote_open(traced.pid);
    scan_client_announce(&remote);
    if (may_scan_for(traced, &remote))
        request.op = CONTROL_SCAN;
    struct connection connection;
    bool ok = client_send(&connection, traced, request, err);
    if (ok && request.op == CONTROL_SCAN)
        ok = scan(&connection, &remote, search, err);
    ok = ok && client_receive(&connection, reply, NULL, err);
    client_hang_up(&connection);
    remote_close(&remote);
    return ok;
}
