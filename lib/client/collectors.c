#include "client/collectors.h"

#include "base/maps.h"
#include "base/text.h"
#include "client/transport.h"
#include "protocol/pool.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

static int by_pid(const void *left, const void *right) {
    const struct traced *a = left, *b = right;
    if (a->pid != b->pid)
        return ORDER(a->pid, b->pid);
    return ORDER(a->collector_pid, b->collector_pid);
}

struct traced_list client_list(void) {
    struct traced_list list = {0};
    socket_transport.list(&list);
    pipe_transport.list(&list);
    VEC_SORT(list, by_pid);
    return list;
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
    bool is_denied = maps.fd < 0 && errno == EACCES;
    bool has_rings = false;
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

bool client_find(int pid, struct traced *traced, struct error *err) {
    *traced = (struct traced){.pid = pid};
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

/* A daemon has left its parent, but its collector still knows the first traced process. */
bool client_descends_from(struct traced traced, const struct control_reply *status, int ancestor) {
    int64_t pid = traced.pid;
    for (int left = PROC_GENERATION_LIMIT; left && pid > 0 && pid != ancestor; left--)
        pid = proc_status_number((int)pid, "PPid", 10);
    if (pid == ancestor)
        return true;
    if (status->pid == traced.pid)
        return status->first_pid == ancestor;
    /* A collector in a container has other numbers for the process and its ancestor. */
    return status->first_pid == proc_inner_pid(ancestor) &&
           proc_share_pids(traced.collector_pid, ancestor);
}

/* A stranger's collector may be frozen, as in a paused container, and must not hold us up for long.
 */
static bool descends_from(struct traced traced, int ancestor) {
    enum { PATIENCE_MS = 2000 };
    struct reply status;
    struct error err;
    if (client_ask_briefly(traced, CONTROL_STATUS, PATIENCE_MS, &status, &err))
        return client_descends_from(traced, &status.told, ancestor);
    return err.kind == ERROR_NO_ANSWER &&
           client_descends_from(traced, &(struct control_reply){0}, ancestor);
}

void client_add_descendants(struct traced_list *list, int ancestor) {
    struct traced_list all = client_list();
    VEC_EACH (traced, all)
        if (traced->pid != ancestor && descends_from(*traced, ancestor))
            VEC_PUSH(*list, *traced);
    VEC_FREE(all);
}
