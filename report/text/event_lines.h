/* event_lines.h: events as lines of text or JSON. */
#pragma once
#include "formats/event_codec.h"
#include "report/analysis/view.h"

/* The caller sets `snapshot`, `view` and `as_json`, and zeroes the rest. */
struct event_lines {
    const struct snapshot *snapshot; /* may gain stacks between calls */
    const struct view *view;
    bool as_json;
    VEC(const char *) paths; /* by stack; NULL if the view hides it */
    struct arena arena;
};

/* Appends nothing if the view hides the event's stack. */
void event_lines_add(struct buffer *out, struct event_lines *lines, const struct event *event);
void event_lines_release(struct event_lines *lines);
#define EVENT_LINES_HEADING                                                                        \
    "   time/s  thread  event           address       bytes  where the block was allocated\n"
