#include "collector/model/pause_history.h"
#include "base/text.h"

#include <sys/param.h>

void pause_history_toggle(struct pause_history *history, int64_t now_ms) {
    if (history->is_paused) {
        history->ended_ms = pause_history_total_ms(history, now_ms);
        history->latest[(history->count - 1) % PAUSES_LISTED].to_ms = now_ms;
    } else {
        history->latest[history->count++ % PAUSES_LISTED].from_ms = now_ms;
    }
    history->is_paused = !history->is_paused;
}

int64_t pause_history_total_ms(const struct pause_history *history, int64_t now_ms) {
    if (!history->is_paused)
        return history->ended_ms;
    return history->ended_ms + now_ms -
           history->latest[(history->count - 1) % PAUSES_LISTED].from_ms;
}

void pause_history_describe(const struct pause_history *history, struct buffer *out) {
    int64_t count = history->count;
    int64_t first = MAX(count - PAUSES_LISTED, 0);
    if (first)
        buffer_printf(out, " %s times, lately", text_count(count, false).text);
    for (int64_t i = first; i < count; i++) {
        const struct pause_span *span = &history->latest[i % PAUSES_LISTED];
        buffer_printf(out, "%s from %s ", i > first ? "," : "",
                      text_duration((double)span->from_ms).text);
        if (i + 1 == count && history->is_paused)
            buffer_add_text(out, "on");
        else
            buffer_printf(out, "to %s", text_duration((double)span->to_ms).text);
    }
}
