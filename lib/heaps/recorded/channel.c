#include "heaps/recorded/channel.h"

#include "base/now.h"
#include "base/pulse.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

enum { SILENCE_MS = 8000, PIECE_BYTES = 1 << 20 };
#define MESSAGE_LIMIT_BYTES (1ULL << 32)

struct head {
    uint64_t kind, size;
};

static bool is_socket(const struct channel *channel) {
    return channel->in_fd == channel->out_fd;
}

static bool await(const struct channel *channel, int fd, short event, struct error *err) {
    struct pulse pulse = {.pid = channel->peer_pid,
                          .patience_ms = SILENCE_MS,
                          .limit_ms = channel->deadline_ms - now_ms(),
                          .failure = PULSE_OVERDUE};
    if (pulse.limit_ms > 0 && pulse_await(&pulse, fd, event))
        return true;
    if (pulse.failure == PULSE_OVERDUE)
        return error_set(err, "the other process that takes part in the scan did not answer");
    return error_set(err, "process %d, which takes part in the scan, %s", channel->peer_pid,
                     pulse.failure == PULSE_STOPPED ? "is stopped" : "shows no sign of life");
}

/* Whether a read or a write that moved nothing, and returned `result`, may work later. */
static bool may_retry(ssize_t result, struct error *err) {
    if (result < 0 && (errno == EAGAIN || errno == EINTR))
        return true;
    return error_set(err, "the other process that takes part in the scan has ended; it "
                          "may have been killed for lack of memory, or by a sandbox");
}

static ssize_t write_some(const struct channel *channel, const void *data, size_t size) {
    if (is_socket(channel))
        return send(channel->out_fd, data, size, MSG_DONTWAIT | MSG_NOSIGNAL);
    return write(channel->out_fd, data, size);
}

static ssize_t read_some(const struct channel *channel, void *data, size_t size) {
    if (is_socket(channel))
        return recv(channel->in_fd, data, size, MSG_DONTWAIT);
    return read(channel->in_fd, data, size);
}

static bool write_all(const struct channel *channel, const void *data, size_t size,
                      struct error *err) {
    for (const char *at = data, *end = at + size; at < end;) {
        ssize_t done = write_some(channel, at, (size_t)(end - at));
        if (done > 0)
            at += done;
        else if (!may_retry(done, err) || !await(channel, channel->out_fd, POLLOUT, err))
            return false;
    }
    return true;
}

static bool read_all(const struct channel *channel, void *data, size_t size, struct error *err) {
    for (char *at = data, *end = at + size; at < end;) {
        ssize_t done = read_some(channel, at, (size_t)(end - at));
        if (done > 0)
            at += done;
        else if (!may_retry(done, err) || !await(channel, channel->in_fd, POLLIN, err))
            return false;
    }
    return true;
}

bool channel_send(const struct channel *channel, enum channel_kind kind, const void *data,
                  size_t size, struct error *err) {
    struct head head = {.kind = kind, .size = size};
    if (!write_all(channel, &head, sizeof head, err))
        return false;
    return !size || write_all(channel, data, size, err);
}

bool channel_receive(const struct channel *channel, enum channel_kind kind, struct buffer *message,
                     struct error *err) {
    struct head head;
    if (!read_all(channel, &head, sizeof head, err))
        return false;
    if ((head.kind != kind && head.kind != CHANNEL_FAILED) || head.size > MESSAGE_LIMIT_BYTES)
        return error_set(err, "mtracer and the collector do not understand each other");
    for (message->count = 0; message->count < head.size;) { /* memory follows what really comes */
        size_t left = head.size - message->count;
        size_t piece = MIN(left, PIECE_BYTES);
        VEC_RESERVE(*message, message->count + piece);
        if (!read_all(channel, message->items + message->count, piece, err))
            return false;
        message->count += piece;
    }
    if (head.kind != kind)
        return error_set(err, "%s", buffer_text(message));
    return true;
}

bool channel_is_ready(const struct channel *channel) {
    return poll(&(struct pollfd){.fd = channel->in_fd, .events = POLLIN}, 1, 0) > 0 ||
           now_ms() > channel->deadline_ms;
}

void channel_close(struct channel *channel, const char *cause) {
    struct channel no_wait = {.in_fd = channel->in_fd, .out_fd = channel->out_fd};
    if (cause)
        channel_send(&no_wait, CHANNEL_FAILED, cause, strlen(cause), &(struct error){0});
    shutdown(channel->in_fd, SHUT_RDWR);
    close(channel->in_fd);
    if (!is_socket(channel))
        close(channel->out_fd);
    *channel = (struct channel){.in_fd = -1, .out_fd = -1};
}

static void add_values(struct buffer *out, const uint64_t *values, size_t count) {
    for (size_t i = 0; i < count; i++)
        buffer_add_varint(out, values[i]);
}

static void add_ranges(struct buffer *out, const struct known_ranges *ranges) {
    buffer_add_varint(out, ranges->count);
    VEC_EACH (range, *ranges)
        add_values(out, (uint64_t[]){range->start, range->end, range->owner}, 3);
}

static void read_ranges(struct cursor *in, struct known_ranges *ranges) {
    for (size_t left = cursor_count(in); left && !in->failed; left--) {
        struct known_range range = {.start = cursor_varint(in)};
        range.end = cursor_varint(in);
        range.owner = (enum owner)cursor_below(in, OWNER_LIBC_MODULE + 1);
        VEC_PUSH(*ranges, range);
    }
}

bool channel_send_state(const struct channel *channel, const struct stopped_process *process,
                        struct error *err) {
    struct buffer out = {0};
    buffer_add_varint(&out, process->is_partly_recorded);
    buffer_add_varint(&out, process->has_recorded_objects);
    buffer_add_varint(&out, process->layout.malloc_reader);
    buffer_add_varint(&out, process->layout.count);
    VEC_EACH (area, process->layout) {
        const uint64_t values[] = {area->start,       area->end,           area->use,
                                   area->owner,       area->is_accessible, area->is_shared,
                                   area->is_writable, area->is_main_stack, area->is_shared_memory};
        add_values(&out, values, COUNT_OF(values));
    }
    buffer_add_varint(&out, process->moving.count);
    VEC_EACH (moving, process->moving)
        add_values(&out, (uint64_t[]){(uint32_t)moving->tid, moving->address, moving->size}, 3);
    buffer_add_varint(&out, process->exiting.count);
    VEC_EACH (exiting, process->exiting) {
        buffer_add_varint(&out, exiting->stack_pointer);
        add_values(&out, exiting->registers, EXIT_REGISTER_LIMIT);
    }
    add_ranges(&out, &process->knowledge.owned);
    add_ranges(&out, &process->knowledge.direct);
    buffer_add_varint(&out, process->knowledge.tracer_inode);
    bool ok = channel_send(channel, CHANNEL_STATE, out.items, out.count, err);
    VEC_FREE(out);
    return ok;
}

static struct area read_area(struct cursor *in, uint64_t lowest) {
    struct area area;
    area.start = cursor_varint(in);
    area.end = cursor_below(in, 1ULL << 57);
    area.use = (enum use)cursor_below(in, USE_COUNT);
    area.owner = (enum owner)cursor_below(in, OWNER_LIBC_MODULE + 1);
    area.is_accessible = cursor_varint(in);
    area.is_shared = cursor_varint(in);
    area.is_writable = cursor_varint(in);
    area.is_main_stack = cursor_varint(in);
    area.is_shared_memory = cursor_varint(in);
    if (area.start < lowest || area.end <= area.start)
        cursor_fail(in);
    return area;
}

bool channel_decode_state(const void *data, size_t size, struct stopped_process *process) {
    struct cursor in = cursor_over(data, size);
    struct layout *layout = &process->layout;
    process->is_partly_recorded = cursor_varint(&in);
    process->has_recorded_objects = cursor_varint(&in);
    layout->malloc_reader = (unsigned)cursor_varint(&in);
    for (size_t left = cursor_count(&in); left && !in.failed; left--) {
        uint64_t lowest = layout->count ? layout->items[layout->count - 1].end : 0;
        VEC_PUSH(*layout, read_area(&in, lowest));
    }
    for (size_t left = cursor_count(&in); left && !in.failed; left--) {
        struct moving_block moving = {.tid = (int)cursor_varint(&in)};
        moving.address = cursor_varint(&in);
        moving.size = cursor_varint(&in);
        VEC_PUSH(process->moving, moving);
    }
    for (size_t left = cursor_count(&in); left && !in.failed; left--) {
        struct exiting_thread exiting = {.stack_pointer = cursor_varint(&in)};
        for (size_t i = 0; i < EXIT_REGISTER_LIMIT; i++)
            exiting.registers[i] = cursor_varint(&in);
        VEC_PUSH(process->exiting, exiting);
    }
    read_ranges(&in, &process->knowledge.owned);
    read_ranges(&in, &process->knowledge.direct);
    process->knowledge.tracer_inode = cursor_varint(&in);
    return !in.failed;
}

bool channel_receive_state(const struct channel *channel, struct stopped_process *process,
                           struct error *err) {
    struct buffer message = {0};
    bool ok = channel_receive(channel, CHANNEL_STATE, &message, err);
    if (ok && !channel_decode_state(message.items, message.count, process))
        ok = error_set(err, "the collector's account of the process is not valid");
    VEC_FREE(message);
    return ok;
}
