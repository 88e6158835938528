/* event_codec.h: the events of one packet of an event log, as columns that compress well. Packets
 * are independent of one another. See docs/formats.md. */
#pragma once
#include "base/buffer.h"
#include "formats/packets.h"

#define EVENT_LOG_FILE "events.mtlog"
extern const struct packets_format event_log_format;

/* Each kind that releases is odd, and follows the kind that it undoes. */
enum event_kind {
    EVENT_ALLOC,
    EVENT_FREE,
    EVENT_MAP,
    EVENT_UNMAP,
    EVENT_NAMED_ALLOC,
    EVENT_NAMED_FREE,
    EVENT_KINDS,
};

enum { EVENT_NAME_BYTES = 16 };

struct event_thread {
    uint32_t tid;
    char name[EVENT_NAME_BYTES];
};

struct event {
    enum event_kind kind;
    bool is_temporary;      /* of a free */
    uint8_t lifetime_class; /* of a free; from 0 */
    uint32_t stack;         /* for a free, the one that allocated */
    uint64_t address, size;
    int64_t bytes, blocks; /* what it stands for: its size and 1, unless it is a sample */
    int64_t time_ms;
    struct event_thread thread;
};

static inline bool event_is_release(enum event_kind kind) {
    return kind & 1;
}

enum { EVENT_COLUMNS = 6 };

/* What both sides remember, to predict the next event by. */
struct event_model {
    int64_t time_ms;
    struct event_thread thread;
    struct event_memory *memory;
};

/* Empty when zeroed. */
struct event_encoder {
    struct buffer columns[EVENT_COLUMNS];
    size_t count;
    int64_t first_ms; /* the time of the first event */
    struct event_model model;
};
void event_encode(struct event_encoder *encoder, const struct event *event);
/* Returns the packet's contents, which the caller frees, and leaves the encoder empty. */
struct buffer event_encoder_finish(struct event_encoder *encoder);

/* Empty when zeroed. */
struct event_decoder {
    struct cursor columns[EVENT_COLUMNS];
    struct event_model model;
    bool has_failed;
};
/* Borrows `contents`. */
void event_decoder_start(struct event_decoder *decoder, const struct buffer *contents);
/* False at the end of the packet, or if it is corrupt. */
bool event_decode(struct event_decoder *decoder, struct event *event);
void event_decoder_release(struct event_decoder *decoder);
