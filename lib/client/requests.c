#include "client/requests.h"

#include "base/files.h"
#include "base/now.h"
#include "client/runtimes/jvm.h"
#include "protocol/settings.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

static bool ask(struct traced traced, enum control_op op, struct reply *reply) {
    return client_ask(traced, (struct control_request){.op = op}, reply, &(struct error){0});
}

static bool is_still_there(struct traced traced, const struct error *failure) {
    return failure->kind == ERROR_NO_ANSWER || ask(traced, CONTROL_STATUS, &(struct reply){0});
}

static void ask_together(const struct traced_list *targets, size_t first, size_t count,
                         struct control_request request, struct reply_listener listener) {
    struct asked {
        struct connection connection;
        bool is_sent, has_new_map;
        struct error err;
    } *all = must_calloc(count, sizeof *all);
    for (size_t i = 0; i < count && request.op == CONTROL_SNAPSHOT; i++)
        all[i].has_new_map = jvm_write_map(targets->items[first + i].pid);
    for (size_t i = 0; i < count; i++)
        all[i].is_sent =
            client_send(&all[i].connection, targets->items[first + i], request, &all[i].err);
    for (size_t i = 0; i < count; i++) {
        struct asked *asked = &all[i];
        struct traced traced = targets->items[first + i];
        struct reply reply;
        if (asked->is_sent && client_receive(&asked->connection, &reply, NULL, &asked->err))
            listener.hear(listener.context, traced, &reply, NULL);
        else if (first + i == 0 || is_still_there(traced, &asked->err))
            listener.hear(listener.context, traced, NULL, &asked->err);
        client_hang_up(&asked->connection);
        if (asked->has_new_map)
            jvm_remove_map(traced.pid);
    }
    free(all);
}

void client_ask_all(const struct traced_list *targets, struct control_request request,
                    struct reply_listener listener) {
    enum { AT_ONCE = 256 }; /* each takes two descriptors */
    for (size_t first = 0; first < targets->count; first += AT_ONCE) {
        size_t left = targets->count - first;
        ask_together(targets, first, MIN(left, AT_ONCE), request, listener);
    }
}

void client_await_files(int pid) {
    struct traced_list list = client_list();
    VEC_EACH (traced, list)
        if (traced->pid == pid)
            ask(*traced, CONTROL_AWAIT_END, &(struct reply){0});
    VEC_FREE(list);
}

enum belonging { OF_OUR_RUN, OF_ANOTHER_RUN, OF_UNKNOWN_RUN };

/* Told by its environment and not by asking it, since a stranger's collector may be frozen, as in a
 * paused container. */
static enum belonging run_of(int collector_pid) {
    char mark[48];
    int length = snprintf(mark, sizeof mark, RUNNER_VARIABLE "=%d", getpid());
    int proc_fd = proc_open(collector_pid, ".", O_RDONLY);
    struct buffer variables = {0};
    enum belonging belonging = OF_UNKNOWN_RUN;
    if (file_read(proc_fd, "environ", &variables))
        belonging = memmem(variables.items, variables.count, mark, (size_t)length + 1)
                        ? OF_OUR_RUN
                        : OF_ANOTHER_RUN;
    VEC_FREE(variables);
    close(proc_fd);
    return belonging;
}

/* A collector that has just been forked is not in the list yet, and may be of a child that has
 * ended already. */
static bool is_writing_an_end(int collector_pid, const struct traced_list *listening) {
    if (strcmp(proc_name(collector_pid).text, COLLECTOR_NAME) != 0 ||
        run_of(collector_pid) != OF_OUR_RUN)
        return false;
    VEC_EACH (traced, *listening)
        if (traced->collector_pid == collector_pid)
            return proc_is_gone(traced->pid);
    return true;
}

void client_await_ended_descendants(void) {
    enum { PATIENCE_MS = 10000, POLL_MS = 2 };
    int64_t deadline_ms = now_ms() + PATIENCE_MS;
    for (bool is_pending = true; is_pending && now_ms() < deadline_ms;) {
        struct tid_list everyone = proc_everyone();
        struct traced_list listening = client_list();
        is_pending = false;
        VEC_EACH (pid, everyone)
            is_pending = is_pending || is_writing_an_end(*pid, &listening);
        VEC_FREE(everyone);
        VEC_FREE(listening);
        if (is_pending)
            sleep_ms(POLL_MS);
    }
}

struct tid_list client_settle_descendants(bool wants_scans) {
    struct traced_list list = client_list();
    struct tid_list running = {0};
    VEC_EACH (traced, list) {
        if (run_of(traced->collector_pid) == OF_ANOTHER_RUN)
            continue;
        struct reply reply = {0};
        bool is_ours = ask(*traced, CONTROL_STATUS, &reply) && reply.told.runner_pid == getpid();
        bool has_ended = reply.told.failed;
        if (is_ours && ask(*traced, wants_scans ? CONTROL_LEAKS : CONTROL_SNAPSHOT, &reply))
            VEC_PUSH(running, traced->pid);
        else if (has_ended || (is_ours && proc_is_gone(traced->pid)))
            ask(*traced, CONTROL_AWAIT_END, &reply);
    }
    VEC_FREE(list);
    return running;
}
