#include "collector/requests.h"

#include "collector/heap.h"
#include "collector/output.h"
#include "collector/pauses.h"
#include "collector/process.h"
#include "collector/schedule.h"
#include "collector/server.h"

#include <stdio.h>

static struct client taken[16];
static size_t taken_count;
static VEC(int) awaiting_end;
static int64_t owner; /* of the above: a round may end in a forked collector */

static void drop_if_inherited(void) {
    if (owner != process.run_id)
        taken_count = awaiting_end.count = 0;
    owner = process.run_id;
}

bool requests_take(void) {
    drop_if_inherited();
    taken_count = server_take(taken, COUNT_OF(taken));
    return taken_count;
}

static void send_status(int fd) {
    struct control_reply reply = {.pid = process.pid,
                                  .collector_pid = getpid(),
                                  .first_pid = process.first_pid,
                                  .signal = process.settings.signal,
                                  .is_paused = pauses_are_on(),
                                  .live_bytes = heap.live_bytes};
    snprintf(reply.command, sizeof reply.command, "%s", process.command);
    char directory[PATH_MAX];
    output_directory(directory);
    server_reply(fd, &reply, directory);
}

static void serve(const struct client *client, bool is_gone) {
    if (client->request.op == CONTROL_AWAIT_END) {
        VEC_PUSH(awaiting_end, client->fd);
    } else if (is_gone) {
        server_reply(client->fd, &(struct control_reply){.failed = true}, "it has just ended");
    } else if (client->request.op == CONTROL_STATUS) {
        send_status(client->fd);
    } else if (client->request.op == CONTROL_SNAPSHOT) {
        schedule_request(client->request.label, client->fd, NULL);
    } else if (client->request.op == CONTROL_PAUSE || client->request.op == CONTROL_RESUME) {
        struct control_reply reply = {.is_paused = pauses_are_on()};
        pauses_set(client->request.op == CONTROL_PAUSE);
        server_reply(client->fd, &reply, "");
    } else if (client->request.op == CONTROL_LIVE_VIEW) {
        schedule_peek(client->fd);
    } else if (client->request.op == CONTROL_LEAKS) {
        schedule_scan(client->request.label, client->fd);
    }
}

void requests_serve(void) {
    drop_if_inherited();
    for (size_t i = 0; i < taken_count && owner == process.run_id; i++)
        serve(&taken[i], false);
}

void requests_finish(void) {
    schedule_finish(); /* still listening, so that whoever waits for the files can find us */
    server_stop();
    while (requests_take())
        for (size_t i = 0; i < taken_count; i++)
            serve(&taken[i], true);
    schedule_log_helpers();
    VEC_EACH (fd, awaiting_end)
        send_status(*fd);
}
