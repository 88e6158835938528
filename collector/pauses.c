#include "collector/pauses.h"

#include "base/text.h"
#include "collector/heap.h"
#include "collector/process.h"

enum { GAPS_LISTED = 4 };

static enum pause state;
static struct gap { int64_t from_ms, to_ms; } latest[GAPS_LISTED];
static int64_t count, ended_ms; /* the latter sums the gaps that are over */

void pauses_start(void) {
    if (process.settings.paused && !count) {
        pauses_set(true);
        state = PAUSE_FROM_START;
    }
    process.block->pause = state;
}

void pauses_set(bool is_paused) {
    if (is_paused == pauses_are_on())
        return;
    pauses_check();
    if (is_paused) {
        latest[count++ % GAPS_LISTED].from_ms = heap.now_ms;
    } else {
        struct gap *gap = &latest[(count - 1) % GAPS_LISTED];
        gap->to_ms = heap.now_ms;
        ended_ms += gap->to_ms - gap->from_ms;
    }
    process.block->pause = state = is_paused ? PAUSE_NEW_BLOCKS : PAUSE_NONE;
}

void pauses_check(void) {
    if (process.block->pause != state)
        process_note_corruption("a pause that nobody asked for");
}

bool pauses_are_on(void) {
    return state != PAUSE_NONE;
}

bool pauses_have_been(void) {
    return count;
}

void pauses_describe(struct snapshot *snapshot) {
    if (!count)
        return;
    struct buffer gaps = {0};
    if (count > GAPS_LISTED)
        buffer_printf(&gaps, " %s times, lately", text_count(count, false).text);
    for (int64_t first = count > GAPS_LISTED ? count - GAPS_LISTED : 0, i = first; i < count; i++) {
        const struct gap *gap = &latest[i % GAPS_LISTED];
        buffer_printf(&gaps, "%s from %s ", i > first ? "," : "",
                      text_duration((double)gap->from_ms).text);
        if (i + 1 == count && pauses_are_on())
            buffer_add_text(&gaps, "on");
        else
            buffer_printf(&gaps, "to %s", text_duration((double)gap->to_ms).text);
    }
    snapshot_add_caveat(snapshot, PAUSE_CAVEAT "%s: blocks allocated then are unknown",
                        buffer_text(&gaps));
    snapshot_set(
        snapshot, FACT_PAUSED_MS,
        ended_ms + (pauses_are_on() ? heap.now_ms - latest[(count - 1) % GAPS_LISTED].from_ms : 0));
    VEC_FREE(gaps);
}
