/* The commands that put one question to collectors: snap, pause and resume. */
#include "cli/args/processes.h"
#include "cli/args/share.h"
#include "client/requests.h"

static bool choose_targets(const struct arguments *arguments, struct traced_list *targets,
                           struct error *err) {
    int pid;
    if (!pid_from_operand(arguments->operands.items[0], &pid, err))
        return false;
    struct traced root;
    if (client_find(pid, &root, err))
        VEC_PUSH(*targets, root);
    if (arguments_value(arguments, OPTION_FAMILY))
        client_add_descendants(targets, root.pid);
    return targets->count;
}

struct snapping {
    uint32_t mode;
    bool has_failed;
};

static void print_path(void *context, struct traced traced, const struct reply *reply,
                       const struct error *failure) {
    (void)traced;
    struct snapping *snapping = context;
    struct error of_sharing;
    if (reply && share_saved(reply_place(reply), snapping->mode, &of_sharing)) {
        puts(reply->told.text);
        return;
    }
    complain("%s", reply ? of_sharing.text : failure->text);
    snapping->has_failed = true;
}

int snap_main(struct arguments *arguments, struct error *err) {
    struct control_request request = {.op = CONTROL_SNAPSHOT};
    struct traced_list targets = {0};
    struct snapping snapping = {0};
    if (!client_set_label(&request, arguments_value(arguments, OPTION_LABEL), err) ||
        !share_from_arguments(arguments, &snapping.mode, err) ||
        !choose_targets(arguments, &targets, err))
        return STATUS_FAILED;
    client_ask_all(&targets, request,
                   (struct reply_listener){.hear = print_path, .context = &snapping});
    VEC_FREE(targets);
    return snapping.has_failed ? STATUS_ERROR : STATUS_DONE;
}

struct pausing {
    bool pauses, has_failed;
    struct error *err;
};

static void print_state(void *context, struct traced traced, const struct reply *reply,
                        const struct error *failure) {
    struct pausing *pausing = context;
    if (!reply) {
        *pausing->err = *failure;
        pausing->has_failed = true;
        return;
    }
    printf("process %d %s %s\n", traced.pid,
           reply->told.is_paused == pausing->pauses ? "was already" : "is now",
           pausing->pauses ? "paused" : "recording");
}

static int set_pause(const struct arguments *arguments, enum control_op op, struct error *err) {
    struct traced_list targets = {0};
    if (!choose_targets(arguments, &targets, err))
        return STATUS_FAILED;
    struct pausing pausing = {.pauses = op == CONTROL_PAUSE, .err = err};
    client_ask_all(&targets, (struct control_request){.op = op},
                   (struct reply_listener){.hear = print_state, .context = &pausing});
    VEC_FREE(targets);
    return pausing.has_failed ? STATUS_FAILED : STATUS_DONE;
}

int pause_main(struct arguments *arguments, struct error *err) {
    return set_pause(arguments, CONTROL_PAUSE, err);
}

int resume_main(struct arguments *arguments, struct error *err) {
    return set_pause(arguments, CONTROL_RESUME, err);
}
