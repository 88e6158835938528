#include "collector/output/scan_session.h"
#include "base/files.h"
#include "base/now.h"
#include "base/rights.h"
#include "protocol/control.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    STOP_PATIENCE_MS = 15000,
    STATE_PATIENCE_MS = 2000,    /* short, as the main thread sends the state */
    RESULT_PATIENCE_MS = 120000, /* and more for a large process */
};

static bool spawn_scanner(const struct remote *remote, int fd, int *pid, struct error *err) {
    char number[16];
    snprintf(number, sizeof number, "%d", remote->pid);
    /* Out of the way of the two numbers that they get. */
    int channel_fd = fcntl(fd, F_DUPFD_CLOEXEC, SCANNER_FD_PROC + 1);
    int proc_fd = fcntl(remote->proc_fd, F_DUPFD_CLOEXEC, SCANNER_FD_PROC + 1);
    *pid = fork();
    if (!*pid) {
        dup2(channel_fd, SCANNER_FD_CHANNEL);
        dup2(proc_fd, SCANNER_FD_PROC);
        int program_fd = open("/proc/self/exe", O_PATH | O_CLOEXEC);
        if (rights_prepare_exec())
            fexecve(program_fd, (char *[]){"mtrace-scan", SCANNER_FLAG, number, NULL}, environ);
        _exit(1);
    }
    bool ok = *pid > 0;
    if (!ok)
        error_format_errno(err, "the collector cannot start a process for the scan");
    close(channel_fd);
    close(proc_fd);
    return ok;
}

static bool open_channel(struct scan_session *session, bool uses_pipes) {
    int ours[2], theirs[2];
    if (!uses_pipes) {
        if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ours))
            return false;
        session->channel.in_fd = session->channel.out_fd = ours[0];
        session->far_ends.in = ours[1];
        return true;
    }
    if (pipe2(ours, O_CLOEXEC | O_NONBLOCK))
        return false;
    session->channel.in_fd = session->channel.out_fd = ours[0];
    session->far_ends.out = ours[1];
    if (pipe2(theirs, O_CLOEXEC | O_NONBLOCK))
        return false;
    session->far_ends.in = theirs[0];
    session->channel.out_fd = theirs[1];
    return true;
}

static void close_far_ends(struct scan_session *session) {
    close(session->far_ends.in);
    close(session->far_ends.out);
    session->far_ends = CONTROL_NOTHING_PASSED;
}

/* Opens the channel, and hands its far ends to the client or to a new child. */
static bool connect_scanner(struct scan_session *session, const struct remote *remote,
                            int client_fd, int client_pid, bool uses_pipes, uint64_t block_count,
                            struct error *err) {
    if (!open_channel(session, uses_pipes))
        return error_errno(err, "the collector cannot open a channel for the scan");
    struct channel_offer offer = {CHANNEL_VERSION, block_count};
    if (!channel_send(&session->channel, CHANNEL_OFFER, &offer, sizeof offer, err))
        return false;
    if (!client_pid)
        return spawn_scanner(remote, session->far_ends.in, &session->channel.peer_pid, err);
    control_send_reply(client_fd, &(struct control_reply){.version = CONTROL_VERSION},
                       session->far_ends);
    return true;
}

struct scan_session *scan_session_begin(const struct remote *remote, int client_fd, int client_pid,
                                        uint64_t block_count, _Atomic bool *is_busy,
                                        struct error *err) {
    struct scan_session *session = must_calloc(1, sizeof *session);
    *session = (struct scan_session){.channel = {.in_fd = -1,
                                                 .out_fd = -1,
                                                 .peer_pid = MAX(client_pid, 0),
                                                 .deadline_ms = now_ms() + STOP_PATIENCE_MS},
                                     .is_busy = is_busy,
                                     .far_ends = CONTROL_NOTHING_PASSED};
    *is_busy = true;
    bool uses_pipes = client_pid && control_is_pipe(client_fd);
    bool ok = connect_scanner(session, remote, client_fd, client_pid, uses_pipes, block_count, err);
    if (!uses_pipes)
        close_far_ends(session);
    if (ok)
        return session;
    scan_session_end(session, NULL);
    return NULL;
}

bool scan_session_await_stop(struct scan_session *session, struct error *err) {
    struct buffer message = {0};
    bool ok = channel_receive(&session->channel, CHANNEL_STOPPED, &message, err);
    VEC_FREE(message);
    close_far_ends(session);
    session->channel.deadline_ms = now_ms() + STATE_PATIENCE_MS;
    return ok;
}

static bool send_list(const struct channel *channel, enum channel_kind kind,
                      struct block_list *blocks, const struct capture *capture) {
    struct error ignored; /* the scanner has its own account of a failure */
    VEC_EACH (block, *blocks)
        block->origin = capture->numbers.items[block->origin];
    return channel_send(channel, kind, blocks->items, blocks->count * sizeof *blocks->items,
                        &ignored);
}

void scan_session_send_blocks(struct scan_session *session, const struct model *model,
                              const struct capture *capture) {
    /* All that the child needs is allocated here, as another thread may be inside malloc. */
    struct address_list zones = live_table_zones(&model->heap.live);
    struct mapping_list direct = mappings_list(&model->mappings);
    struct block_list blocks = {0}, mappings = {0};
    VEC_RESERVE(blocks, 2 * (size_t)ZONE_BYTES);
    VEC_EACH (mapping, direct)
        VEC_PUSH(mappings, (struct placed_block){.address = mapping->start,
                                                 .size = mapping->end - mapping->start,
                                                 .origin = mapping->stack});
    int pid = fork();
    session->list_errno = pid < 0 ? errno : 0;
    if (!pid) {
        prctl(PR_SET_NAME, "mtrace-list");
        struct channel channel = {
            .in_fd = STDIN_FILENO, .out_fd = STDIN_FILENO, .deadline_ms = INT64_MAX};
        dup2(session->channel.in_fd, STDIN_FILENO);
        if (session->channel.out_fd != session->channel.in_fd)
            channel.out_fd = dup2(session->channel.out_fd, STDOUT_FILENO);
        file_close_from(channel.out_fd + 1);
        VEC_EACH (zone, zones) {
            heap_list_blocks(&model->heap, *zone, &blocks);
            if (blocks.count && !send_list(&channel, CHANNEL_BLOCKS, &blocks, capture))
                _exit(0);
        }
        blocks.count = 0;
        _exit(!send_list(&channel, CHANNEL_BLOCKS, &blocks, capture) ||
              !send_list(&channel, CHANNEL_MAPPINGS, &mappings, capture));
    }
    session->channel.deadline_ms = RESULT_PATIENCE_MS + now_ms() +
                                   capture->now->facts[FACT_RSS_BYTES] / SCAN_LEAST_BYTES_PER_MS;
    VEC_FREE(zones);
    VEC_FREE(direct);
    VEC_FREE(blocks);
    VEC_FREE(mappings);
}

static bool exchange(const struct scan_session *session, struct buffer *snap, struct error *err) {
    const struct channel *channel = &session->channel;
    errno = session->list_errno;
    if (errno)
        return error_errno(err, "the collector cannot fork to list the blocks");
    struct buffer ready = {0};
    bool is_ready = channel_receive(channel, CHANNEL_READY, &ready, err);
    VEC_FREE(ready);
    if (!is_ready)
        return false;
    if (!channel_send(channel, CHANNEL_SNAPSHOT, snap->items, snap->count, err))
        return false;
    return channel_receive(channel, CHANNEL_SNAPSHOT, snap, err);
}

bool scan_session_exchange(struct scan_session *session, struct buffer *snap, struct error *err) {
    bool ok = exchange(session, snap, err);
    scan_session_end(session, session->list_errno ? err->text : NULL);
    return ok;
}

void scan_session_end(struct scan_session *session, const char *cause) {
    channel_close(&session->channel, cause);
    close_far_ends(session);
    *session->is_busy = false;
    free(session);
}
