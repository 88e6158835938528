#include "report/analysis/replay.h"

#include "base/text.h"

struct replay {
    struct snapshot *snapshot;
    int64_t live_bytes, peak_bytes, time_ms;
    int64_t budget; /* what may still be added, so that no sum overflows */
    bool has_named_heaps;
};

static void count_class(struct snapshot *snapshot, struct stack *stack, unsigned class,
                        int64_t blocks) {
    histogram_add(&snapshot->arena, &stack->histogram, &(struct histogram){1ULL << class, &blocks},
                  1);
}

/* False if the event cannot follow those before it. */
static bool apply(struct replay *replay, const struct event *event) {
    static const enum figure live[] = {LIVE_BYTES, MAPPED_BYTES, NAMED_BYTES};
    struct stack *stack = &replay->snapshot->stacks.items[event->stack];
    enum figure bytes = live[event->kind / 2], blocks = figure_table[bytes].partner;
    int64_t *figures = stack->figures, sign = event_is_release(event->kind) ? -1 : 1;
    if (sign > 0 && (replay->budget -= event->bytes + event->blocks) < 0)
        return false;
    figures[bytes] += sign * event->bytes;
    figures[blocks] += blocks == bytes ? 0 : sign * event->blocks;
    replay->has_named_heaps |= bytes == NAMED_BYTES;
    replay->time_ms = event->time_ms;
    if (bytes == LIVE_BYTES) {
        figures[sign > 0 ? ALLOCATED_BYTES : FREED_BYTES] += event->bytes;
        figures[sign > 0 ? ALLOCATED_BLOCKS : FREED_BLOCKS] += event->blocks;
        figures[TEMPORARY_BLOCKS] += event->is_temporary && sign < 0 ? event->blocks : 0;
        stack->variance +=
            (double)sign * (double)event->bytes * ((double)event->bytes - (double)event->size);
        count_class(replay->snapshot, stack,
                    sign > 0 ? histogram_size_class(event->size)
                             : SIZE_CLASSES + (unsigned)event->lifetime_class,
                    event->blocks);
        replay->live_bytes += sign * event->bytes;
        replay->peak_bytes =
            replay->live_bytes > replay->peak_bytes ? replay->live_bytes : replay->peak_bytes;
    }
    return figures[bytes] >= 0 && figures[blocks] >= 0;
}

static void finish(const struct replay *replay, const struct event_log *log, int64_t time_ms,
                   bool is_all) {
    struct snapshot *snapshot = replay->snapshot;
    if (is_all && !log->has_ended)
        snapshot_add_message(snapshot, WARNING_LOG_UNFINISHED,
                             "the log stops at %s, before the end of the process: %s",
                             text_duration((double)replay->time_ms).text,
                             event_log_is_live(log)
                                 ? "it is still running"
                                 : "its collector was killed or could not write");
    if (is_all && log->has_ended && time_ms >= snapshot->facts[FACT_TIME_MS]) {
        time_ms = snapshot->facts[FACT_TIME_MS];
    } else {
        time_ms = is_all && !log->has_ended ? replay->time_ms : time_ms;
        snapshot_set_text(snapshot, TEXT_ENDING, NULL);
        snapshot->has_facts &= ~(1ULL << FACT_EXIT_STATUS | 1ULL << FACT_EXIT_SIGNAL);
    }
    snapshot_set_text(snapshot, TEXT_NAME, snapshot_kind_names[SNAPSHOT_REPLAYED]);
    snapshot->has_figures |= replay->has_named_heaps ? NAMED_FIGURES : 0;
    snapshot_set(snapshot, FACT_TIME_MS, time_ms);
    VEC_EACH (stack, snapshot->stacks)
        stack->variance = stack->variance > 0 && stack->figures[LIVE_BLOCKS] ? stack->variance : 0;
    snapshot_sum(snapshot);
    snapshot_set(snapshot, FACT_PEAK_BYTES,
                 snapshot->totals[LIVE_BYTES] - replay->live_bytes + replay->peak_bytes);
}

struct snapshot *replay_until(const char *path, int64_t time_ms, struct error *err) {
    struct event_log *log = event_log_open(path, err);
    if (!log)
        return NULL;
    struct replay replay = {.snapshot = log->snapshot, .budget = FIGURE_LIMIT};
    struct event event;
    bool has_more = true, ok = true;
    while (ok && (has_more = event_log_next(log, &event, err)) && event.time_ms <= time_ms)
        ok = apply(&replay, &event) ||
             error_set(err, "cannot read %s: it is corrupt: its events at %s do not add up",
                       log->path, text_duration((double)event.time_ms).text);
    ok = ok && !log->has_failed &&
         (log->snapshot->has_tree || error_set(err, "%s holds no whole chunk", log->path));
    if (ok) {
        finish(&replay, log, time_ms, !has_more);
        log->snapshot = NULL;
    }
    event_log_close(log);
    return ok ? replay.snapshot : NULL;
}
