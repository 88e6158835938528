#include "client/collectors.h"

#include "base/files.h"
#include "base/maps.h"
#include "base/text.h"
#include "client/pipes.h"
#include "protocol/pool.h"
#include "protocol/settings.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static int by_pid(const void *left, const void *right) {
    const struct traced *a = left, *b = right;
    return a->pid != b->pid ? ORDER(a->pid, b->pid) : ORDER(a->collector_pid, b->collector_pid);
}

struct traced_list client_list(void) {
    struct traced_list list = {0};
    struct buffer sockets = {0};
    file_read(AT_FDCWD, "/proc/net/unix", &sockets);
    struct traced traced = {0};
    for (char *rest = buffer_text(&sockets), *line; (line = strsep(&rest, "\n"));)
        if (strstr(line, " 00010000 ") &&
            control_parse_name(line, &traced.pid, &traced.collector_pid)) /* listening */
            VEC_PUSH(list, traced);
    VEC_FREE(sockets);
    client_pipes_list(&list);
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

/* Its collector may be hidden from us, so only its own mappings can show that it is not traced. */
static void explain_absence(int pid, struct error *err) {
    struct maps maps = maps_open(proc_open(pid, "maps", O_RDONLY));
    bool is_denied = maps.fd < 0 && errno == EACCES, has_rings = false;
    for (struct mapping mapping; !has_rings && maps_next(&maps, &mapping);)
        has_rings = text_same(mapping.path, "/memfd:mtrace") && mapping.offset > POOL_UNIT_BYTES;
    close(maps.fd);
    maps_close(&maps);
    if (is_denied)
        error_format(err,
                     "permission denied: no collector of process %d can be seen, but it cannot be "
                     "looked into; "
                     "run as its user, or as root with CAP_SYS_PTRACE",
                     pid);
    else if (has_rings)
        error_format(err,
                     "process %d has the tracer in it, but its collector is starting, has ended or "
                     "is out of reach; "
                     "if it was attached to from outside this container, run mtracer there",
                     pid);
    else
        error_format(
            err, "process %d is not traced: use `mtracer attach`, or start it under `mtracer run`",
            pid);
    err->kind = has_rings ? ERROR_OUT_OF_REACH : ERROR_NOT_TRACED;
}

bool client_find(const char *pid_text, struct traced *traced, struct error *err) {
    *traced = (struct traced){0};
    if (!client_parse_pid(pid_text, &traced->pid, err))
        return false;
    struct traced_list list = client_list();
    traced->pid = program_run_by(traced->pid, &list);
    struct reply reply;
    explain_absence(traced->pid, err);
    for (size_t i = list.count; i-- && !traced->collector_pid;)
        if (list.items[i].pid == traced->pid &&
            client_ask(list.items[i], (struct control_request){.op = CONTROL_STATUS}, &reply, err))
            *traced = list.items[i];
    VEC_FREE(list);
    return traced->collector_pid;
}

bool client_set_label(struct control_request *request, const char *label, struct error *err) {
    return !label ||
           (size_t)snprintf(request->label, sizeof request->label, "%s", label) <
               sizeof request->label ||
           error_set(err, "--label: it is longer than the limit of %zu bytes",
                     sizeof request->label - 1);
}

/* A daemon has left its parent, but its collector still knows the first traced process. */
bool client_descends_from(struct traced traced, const struct control_reply *status, int ancestor) {
    int64_t pid = traced.pid;
    for (int left = PROC_GENERATION_LIMIT; left && pid > 0 && pid != ancestor; left--)
        pid = proc_status_number((int)pid, "PPid", 10);
    /* A collector in a container has other numbers for them both. */
    return pid == ancestor ||
           (status->pid == traced.pid ? status->first_pid == ancestor
                                      : status->first_pid == proc_inner_pid(ancestor) &&
                                            proc_share_pids(traced.collector_pid, ancestor));
}
