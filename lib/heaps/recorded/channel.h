/* channel.h: the conversation between a collector, which knows the blocks, and a scanner, which is
 * another process and does the work. It runs over a stream socket or two pipes, in the order of the
 * kinds below. Neither end waits for ever, nor trusts what it reads. */
#pragma once
#include "base/buffer.h"
#include "remote/stopped_process.h"

enum { CHANNEL_VERSION = 3 };
/* A scan is given up if it is slower than this, for each byte of RSS. */
enum { SCAN_LEAST_BYTES_PER_MS = 10000 };

enum channel_kind {
    CHANNEL_OFFER,    /* collector: a struct channel_offer */
    CHANNEL_STOPPED,  /* scanner: the process stands still */
    CHANNEL_STATE,    /* collector: it has applied every event, and this is what else it knows */
    CHANNEL_BLOCKS,   /* collector: placed blocks, in order. An empty one is the last */
    CHANNEL_MAPPINGS, /* collector: the direct mappings, as placed blocks too */
    CHANNEL_READY,    /* scanner: it has all the blocks and mappings */
    CHANNEL_SNAPSHOT, /* collector: the .snap whose stacks they refer to. Scanner: with the scan */
    CHANNEL_FAILED,   /* either, at any time: the cause */
};

struct channel_offer {
    uint64_t version, block_count;
};

struct channel {
    int in_fd, out_fd;   /* the same for a socket. With pipes, the caller ignores SIGPIPE */
    int peer_pid;        /* if not 0, a wait also ends when that process shows no sign of life */
    int64_t deadline_ms; /* on the monotonic clock */
};

/* With no peer_pid, this allocates nothing. */
bool channel_send(const struct channel *channel, enum channel_kind kind, const void *data,
                  size_t size, struct error *err);
/* Replaces `*message`. A failure at the other end becomes the error. */
bool channel_receive(const struct channel *channel, enum channel_kind kind, struct buffer *message,
                     struct error *err);
/* Whether channel_receive would find something, or fail, at once. */
bool channel_is_ready(const struct channel *channel);
/* Also for the copies that forked processes have. `cause` may be NULL. */
void channel_close(struct channel *channel, const char *cause);

/* The state is all of the process but its threads and its pointers. */
bool channel_send_state(const struct channel *channel, const struct stopped_process *process,
                        struct error *err);
bool channel_receive_state(const struct channel *channel, struct stopped_process *process,
                           struct error *err);
/* False if it is not valid. */
bool channel_decode_state(const void *data, size_t size, struct stopped_process *process);
