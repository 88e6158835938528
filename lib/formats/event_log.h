/* event_log.h: writes the packets of an event log, and reads one as a stream. */
#pragma once
#include "formats/event_codec.h"
#include "snapshot/snapshot.h"

/* `news` has the stacks that the log has not had yet, and the notes that now hold; or it is NULL.
 * Figures in it are those that the stacks start with. */
void event_log_add(struct buffer *out, const struct snapshot *news, const struct buffer *events,
                   bool is_end);

struct event_log {
    const char *path;
    struct snapshot *snapshot; /* the stacks so far, with the latest facts and notes */
    bool has_ended;            /* the last packet read marks the process's end */
    bool has_failed;
    int fd; /* from here on, this module's own */
    uint64_t offset, frame_count;
    struct buffer packed, contents;
    struct event_decoder decoder;
    struct arena arena;
};

/* `path` is a log, or the directory that holds one. */
struct event_log *event_log_open(const char *path, struct error *err);
void event_log_close(struct event_log *log);
/* False when there is no further whole packet, which a later call may find; or on a failure. */
bool event_log_next(struct event_log *log, struct event *event, struct error *err);
/* Whether a collector may still add to it. */
bool event_log_is_live(const struct event_log *log);
