/* pause_history.h: when new blocks were not being recorded. Empty when zeroed. */
#pragma once
#include "base/buffer.h"

enum { PAUSES_LISTED = 4 };

struct pause_history {
    int64_t count;
    bool is_paused;
    int64_t ended_ms; /* the sum of the pauses that are over */
    struct pause_span {
        int64_t from_ms, to_ms;
    } latest[PAUSES_LISTED];
};

/* Begins a pause, or ends the one that is under way. */
void pause_history_toggle(struct pause_history *history, int64_t now_ms);
int64_t pause_history_total_ms(const struct pause_history *history, int64_t now_ms);
/* Appends, for example, " from 1 s to 2 s, from 5 s on". */
void pause_history_describe(const struct pause_history *history, struct buffer *out);
