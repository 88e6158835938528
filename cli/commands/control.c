/* The commands that put one question to collectors: snap, pause and resume. */
#include "cli/client.h"
#include "cli/command.h"

static bool ask_status(struct traced traced, struct control_reply *reply) {
    struct error ignored; /* someone else's, or just ended */
    return client_ask(traced, (struct control_request){.op = CONTROL_STATUS}, reply, &ignored);
}

/* A stranger's collector may be frozen, as in a paused container, and must not hold us up for long.
 */
static bool descends_from(struct traced traced, int ancestor) {
    enum { PATIENCE_MS = 2000 };
    struct control_reply status;
    struct error err;
    if (client_ask_briefly(traced, CONTROL_STATUS, PATIENCE_MS, &status, NULL, &err))
        return client_descends_from(traced, &status, ancestor);
    return err.kind == ERROR_NO_ANSWER &&
           client_descends_from(traced, &(struct control_reply){0}, ancestor);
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
            } else if (!(first + i) || proc_state(target.collector_pid) == 'T' ||
                       ask_status(target, &reply)) { /* descendants may just end */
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
