#include "collector/control/requests.h"
#include "collector/control/exit.h"
#include "collector/control/pauses.h"
#include "collector/control/snapshots.h"
#include "collector/output/reply.h"
#include "collector/process/blind_spots.h"

#include <stdio.h>

bool requests_take(struct collector *collector) {
    struct requests_in_hand *requests = &collector->requests;
    if (!requests->count) {
        requests->count =
            server_take(collector->server, requests->clients, COUNT_OF(requests->clients));
        requests->forks_before = collector->process.block->unfollowed_forks;
    }
    return requests->count;
}

/* Once those forks are followed, the next must have been made after the requests. Without this
 * bound, a program that never stops forking would keep them waiting for ever. */
bool requests_need_another_sweep(struct collector *collector) {
    struct requests_in_hand *requests = &collector->requests;
    if (!requests->count || requests->forks_before <= 0)
        return false;
    requests->forks_before--;
    return true;
}

static void send_status(struct collector *collector, int fd) {
    const struct program *program = &collector->process.program;
    struct control_reply reply = {.pid = collector->process.remote.pid,
                                  .collector_pid = getpid(),
                                  .first_pid = program->first_pid,
                                  .signal = program->settings.signal,
                                  .runner_pid = (int32_t)program->settings.runner_pid,
                                  .is_paused = collector->model->pauses.is_paused,
                                  .live_bytes = collector->model->heap.live_bytes};
    const struct heap *heap = &collector->model->heap;
    const struct point *earlier = timeline_recent_point(&collector->model->timeline, heap);
    reply.is_inexact = blind_spots_hiding_blocks(&collector->process, collector->model) != 0;
    reply.growth_bytes = heap->live_bytes - earlier->live_bytes;
    reply.growth_ms = heap->clock.now_ms - earlier->time_ms;
    snprintf(reply.command, sizeof reply.command, "%s", program->command);
    char directory[PATH_MAX];
    output_dir_path(collector->dir, directory);
    reply_send(fd, &reply, directory, -1);
}

static void answer_scan(struct collector *collector, struct snapshot_order order) {
    struct error failure = order.scan->failure;
    if (order.scan->session) {
        snapshots_take(collector, order);
    } else {
        error_prefix(&failure, "cannot scan it");
        reply_refuse(order.waiter.client_fd, failure.text);
    }
}

/* As scan_queue_add takes it. */
static int scanner_pid_for(const struct client *client) {
    if (client->request.op != CONTROL_SCAN)
        return 0;
    return client->pid ? client->pid : SCANNER_PID_UNKNOWN;
}

static void serve(struct collector *collector, const struct client *client) {
    uint32_t op = client->request.op;
    if (op == CONTROL_AWAIT_END) {
        VEC_PUSH(collector->requests.awaiting_end, client->fd);
    } else if (collector->has_ended) {
        reply_refuse(client->fd, "it has just ended");
    } else if (op == CONTROL_STATUS) {
        send_status(collector, client->fd);
    } else if (op == CONTROL_SNAPSHOT) {
        snapshots_take(collector, (struct snapshot_order){.trigger = TRIGGER_REQUEST,
                                                          .waiter = {client->fd},
                                                          .label = client->request.label});
    } else if (op == CONTROL_PAUSE || op == CONTROL_RESUME) {
        struct control_reply reply = {.is_paused = collector->model->pauses.is_paused};
        pauses_set(&collector->process, collector->model, op == CONTROL_PAUSE);
        reply_send(client->fd, &reply, "", -1);
    } else if (op == CONTROL_LIVE_VIEW) {
        snapshots_send_live_view(collector, client->fd);
    } else if (op == CONTROL_PRESENT) {
        snapshots_send_present(collector, client->fd);
    } else if (op == CONTROL_LEAKS || op == CONTROL_SCAN) {
        scan_queue_add(&collector->scans,
                       (struct snapshot_order){.trigger = TRIGGER_LEAKS,
                                               .waiter = {client->fd},
                                               .label = client->request.label},
                       answer_scan, scanner_pid_for(client));
    }
}

void requests_serve(struct collector *collector) {
    struct requests_in_hand *requests = &collector->requests;
    for (size_t i = 0; i < requests->count; i++)
        serve(collector, &requests->clients[i]);
    requests->count = 0;
}

void requests_finish(struct collector *collector) {
    server_stop(collector->server);
    while (requests_take(collector))
        requests_serve(collector);
    exit_log_helpers(collector);
    VEC_EACH (fd, collector->requests.awaiting_end)
        send_status(collector, *fd);
}
