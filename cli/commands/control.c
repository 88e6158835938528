/* The commands that put one question to collectors: snap, pause and resume. */
#include "cli/args/share.h"
#include "cli/command.h"
#include "client/collectors.h"

/* A descendant that fails is worth a word, unless it has just ended. */
static bool is_still_there(struct traced traced, const struct error *failure) {
    struct reply reply;
    return failure->kind == ERROR_NO_ANSWER ||
           client_ask(traced, (struct control_request){.op = CONTROL_STATUS}, &reply,
                      &(struct error){0});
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

/* All are asked before any is awaited, so that their moments are close. False if one has failed. */
static bool snap_together(const struct traced *targets, size_t count, bool has_root,
                          struct control_request request, uint32_t mode) {
    struct asked {
        struct connection connection;
        struct error err;
    } *asked = must_calloc(count, sizeof *asked);
    for (size_t i = 0; i < count; i++)
        client_send(&asked[i].connection, targets[i], request, &asked[i].err);
    bool ok = true;
    for (size_t i = 0; i < count; i++) {
        struct connection *connection = &asked[i].connection;
        struct error *err = &asked[i].err;
        struct reply reply;
        if (connection->fd >= 0 && client_receive(connection, &reply, NULL, err) &&
            share_saved(reply_place(&reply), mode, err)) {
            puts(reply.told.text);
        } else if ((has_root && !i) || is_still_there(targets[i], err)) {
            complain("%s", err->text);
            ok = false;
        }
        client_hang_up(connection);
    }
    free(asked);
    return ok;
}

int snap_main(struct arguments *arguments, struct error *err) {
    enum { AT_ONCE = 256 }; /* each takes two descriptors */
    struct control_request request = {.op = CONTROL_SNAPSHOT};
    struct traced_list targets = {0};
    uint32_t mode;
    if (!client_set_label(&request, arguments_value(arguments, OPTION_LABEL), err) ||
        !share_from_arguments(arguments, &mode, err) || !choose_targets(arguments, &targets, err))
        return -1;
    bool ok = true;
    for (size_t first = 0; first < targets.count; first += AT_ONCE) {
        size_t count = targets.count - first < AT_ONCE ? targets.count - first : AT_ONCE;
        ok &= snap_together(targets.items + first, count, !first, request, mode);
    }
    VEC_FREE(targets);
    return ok ? STATUS_DONE : STATUS_ERROR;
}

static int set_pause(const struct arguments *arguments, bool pauses, struct error *err) {
    struct traced_list targets = {0};
    bool ok = choose_targets(arguments, &targets, err);
    VEC_EACH (target, targets) {
        struct reply reply;
        if (client_ask(*target,
                       (struct control_request){.op = pauses ? CONTROL_PAUSE : CONTROL_RESUME},
                       &reply, err))
            printf("process %d %s %s\n", target->pid,
                   reply.told.is_paused == pauses ? "was already" : "is now",
                   pauses ? "paused" : "recording");
        else if (target == targets.items || is_still_there(*target, err))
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
