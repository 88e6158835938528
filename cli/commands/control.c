/* The commands that put one question to collectors: ps, snap, pause and resume. */
#include "cli/client.h"
#include "cli/command.h"
#include "report/text/json.h"

#include <poll.h>
#include <string.h>
#include <unistd.h>

static bool ask_status(struct traced traced, struct control_reply *reply) {
    struct error ignored; /* someone else's, or just ended */
    return client_ask(traced, (struct control_request){.op = CONTROL_STATUS}, reply, &ignored);
}

/* One collector that is stuck must not hide all the others. */
static bool ask_status_briefly(struct traced traced, struct control_reply *reply) {
    enum { PATIENCE_MS = 5000 };
    struct error ignored;
    int fd = client_send(traced, (struct control_request){.op = CONTROL_STATUS}, &ignored);
    if (fd < 0)
        return false;
    bool is_stopped = proc_state(traced.collector_pid) == 'T';
    if (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, is_stopped ? 0 : PATIENCE_MS))
        return client_receive(traced, fd, reply, NULL, &ignored);
    complain("process %d is not listed: its collector (pid %d) %s", traced.pid,
             traced.collector_pid, is_stopped ? "is stopped" : "does not answer");
    close(fd);
    return false;
}

/* The handler runs only in a thread that does not block the signal. A thread inside sigwait shows
 * it as unblocked, so one of those that waits for signals counts as blocking. */
static bool signal_is_kept_from_us(int pid, int signal) {
    struct tid_list tids = proc_threads(pid);
    bool all_block = tids.count, one_waits = false;
    VEC_EACH (tid, tids) {
        bool waits = proc_waits_for_signal(*tid, signal);
        one_waits |= waits;
        all_block &= waits || (uint64_t)proc_status_number(*tid, "SigBlk", 16) >> (signal - 1) & 1;
    }
    VEC_FREE(tids);
    return all_block || one_waits;
}

static const char *advice_for(int pid, const struct control_reply *status) {
    if (status->is_paused)
        return "paused: use `mtracer resume`";
    if (status->signal <= 0 || status->signal > 64)
        return "has no snapshot signal: use `mtracer snap`";
    return signal_is_kept_from_us(pid, status->signal)
               ? "blocks the snapshot signal: use `mtracer snap`"
               : NULL;
}

static void add_json(struct buffer *out, struct traced traced, const struct control_reply *status,
                     bool is_first) {
    buffer_add_text(out, is_first ? "\n  {" : ",\n  {");
    json_add_number(out, "pid", traced.pid);
    json_add_number(out, "collector_pid", traced.collector_pid);
    json_add_text(out, "command", status->command);
    json_add_text(out, "directory", status->text);
    json_add_number(out, "live_bytes", status->live_bytes);
    buffer_printf(out, ", \"paused\": %s", status->is_paused ? "true" : "false");
    json_add_text(out, "note", advice_for(traced.pid, status));
    buffer_add_text(out, "}");
}

static void add_row(struct buffer *out, struct traced traced, const struct control_reply *status,
                    bool is_first) {
    if (is_first)
        buffer_printf(out, "%8s %10s  %s\n", "pid", "live heap", "command, and where its files go");
    buffer_printf(out, "%8d %10s  ", traced.pid, text_bytes(status->live_bytes, false).text);
    text_add_safe(out, status->command);
    buffer_printf(out, "\n%21s", "");
    text_add_safe(out, *status->text ? status->text : "(no files yet)");
    const char *advice = advice_for(traced.pid, status);
    if (advice)
        buffer_printf(out, "\n%21s%s", "", advice);
    buffer_add_text(out, "\n");
}

int ps_main(struct arguments *arguments, struct error *err) {
    (void)err;
    bool as_json = arguments_value(arguments, OPTION_JSON);
    struct traced_list list = client_list();
    struct buffer out = {0};
    buffer_add_text(&out, as_json ? "{\"format\": 1, \"processes\": [" : "");
    size_t shown = 0;
    struct control_reply status;
    VEC_EACH (traced, list) {
        bool is_replaced = traced + 1 < list.items + list.count && traced[1].pid == traced->pid;
        if (!is_replaced && ask_status_briefly(*traced, &status))
            (as_json ? add_json : add_row)(&out, *traced, &status, !shown++);
    }
    buffer_add_text(&out, as_json ? "]}\n"
                          : shown ? ""
                                  : "no traced process of yours is running\n");
    json_flush(&out, stdout, true);
    VEC_FREE(list);
    return STATUS_DONE;
}

/* A daemon has left its parent, but its collector still knows the first traced process. */
static bool descends_from(struct traced traced, int ancestor) {
    enum { GENERATION_LIMIT = 1000 };
    struct control_reply status;
    if (!ask_status(traced, &status))
        return false;
    int64_t pid = traced.pid;
    for (int left = GENERATION_LIMIT; left && pid > 0 && pid != ancestor; left--)
        pid = proc_status_number((int)pid, "PPid", 10);
    /* A collector in a container has other numbers for them both. */
    return pid == ancestor ||
           (status.pid == traced.pid ? status.first_pid == ancestor
                                     : status.first_pid == proc_inner_pid(ancestor) &&
                                           proc_share_pids(traced.collector_pid, ancestor));
}

static bool choose_targets(const struct arguments *arguments, struct traced_list *targets,
                           struct error *err) {
    struct traced root;
    if (client_find(arguments->operands.items[0], &root, err))
        VEC_PUSH(*targets, root);
    struct traced_list all = root.pid && arguments_value(arguments, OPTION_FAMILY)
                                 ? client_list()
                                 : (struct traced_list){0};
    VEC_EACH (traced, all)
        if (traced->pid != root.pid && descends_from(*traced, root.pid))
            VEC_PUSH(*targets, *traced);
    VEC_FREE(all);
    return targets->count;
}

int snap_main(struct arguments *arguments, struct error *err) {
    struct control_request request = {.op = CONTROL_SNAPSHOT};
    if (!client_set_label(&request, arguments_value(arguments, OPTION_LABEL), err))
        return -1;
    struct traced_list targets = {0};
    if (!choose_targets(arguments, &targets, err))
        return -1;
    enum { AT_ONCE = 256 }; /* all are asked before any is awaited, so the moments are close */
    int status = STATUS_DONE, fds[AT_ONCE];
    for (size_t first = 0; first < targets.count; first += AT_ONCE) {
        size_t count = targets.count - first < AT_ONCE ? targets.count - first : AT_ONCE;
        for (size_t i = 0; i < count; i++)
            fds[i] = client_send(targets.items[first + i], request, err);
        for (size_t i = 0; i < count; i++) {
            struct traced target = targets.items[first + i];
            struct control_reply reply;
            if (fds[i] >= 0 && client_receive(target, fds[i], &reply, NULL, err)) {
                puts(reply.text);
            } else if (!(first + i) || ask_status(target, &reply)) { /* descendants may just end */
                complain("%s", err->text);
                status = STATUS_ERROR;
            }
        }
    }
    VEC_FREE(targets);
    return status;
}

static int set_pause(const struct arguments *arguments, bool pauses, struct error *err) {
    struct traced_list targets = {0};
    bool ok = choose_targets(arguments, &targets, err);
    VEC_EACH (target, targets) {
        struct control_reply reply;
        if (client_ask(*target,
                       (struct control_request){.op = pauses ? CONTROL_PAUSE : CONTROL_RESUME},
                       &reply, err))
            printf("process %d %s %s\n", target->pid,
                   reply.is_paused == pauses ? "was already" : "is now",
                   pauses ? "paused" : "recording");
        else if (target == targets.items || ask_status(*target, &reply))
            ok = false;
    }
    VEC_FREE(targets);
    return ok ? STATUS_DONE : -1;
}

int pause_main(struct arguments *arguments, struct error *err) {
    return set_pause(arguments, true, err);
}

int resume_main(struct arguments *arguments, struct error *err) {
    return set_pause(arguments, false, err);
}
