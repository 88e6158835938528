#include "report/analysis/replay.h"

#include "base/text.h"

#include <sys/param.h>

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

/* The figure that each kind of event changes. */
static const enum figure live_figure_of[EVENT_KINDS] = {
    [EVENT_ALLOC] = LIVE_BYTES,        [EVENT_FREE] = LIVE_BYTES,
    [EVENT_MAP] = MAPPED_BYTES,        [EVENT_UNMAP] = MAPPED_BYTES,
    [EVENT_NAMED_ALLOC] = NAMED_BYTES, [EVENT_NAMED_FREE] = NAMED_BYTES,
};

/* What an event adds to the variance of its stack's live bytes: nothing unless it is a sample. */
static double variance_of(const struct event *event) {
    return (double)event->bytes * ((double)event->bytes - (double)event->size);
}

static void count_allocation(struct replay *replay, struct stack *stack,
                             const struct event *event) {
    stack->figures[ALLOCATED_BYTES] += event->bytes;
    stack->figures[ALLOCATED_BLOCKS] += event->blocks;
    stack->variance += variance_of(event);
    count_class(replay->snapshot, stack, histogram_size_class(event->size), event->blocks);
    replay->live_bytes += event->bytes;
}

static void count_free(struct replay *replay, struct stack *stack, const struct event *event) {
    stack->figures[FREED_BYTES] += event->bytes;
    stack->figures[FREED_BLOCKS] += event->blocks;
    if (event->is_temporary)
        stack->figures[TEMPORARY_BLOCKS] += event->blocks;
    stack->variance -= variance_of(event);
    count_class(replay->snapshot, stack, SIZE_CLASSES + (unsigned)event->lifetime_class,
                event->blocks);
    replay->live_bytes -= event->bytes;
}

/* False if the event cannot follow those before it. */
static bool apply(struct replay *replay, const struct event *event) {
    int64_t sign = event_is_release(event->kind) ? -1 : 1;
    if (sign > 0) {
        replay->budget -= event->bytes + event->blocks;
        if (replay->budget < 0)
            return false;
    }
    struct stack *stack = &replay->snapshot->stacks.items[event->stack];
    enum figure bytes = live_figure_of[event->kind];
    enum figure blocks = figure_table[bytes].partner;
    stack->figures[bytes] += sign * event->bytes;
    if (blocks != bytes) /* mappings have no figure for their count */
        stack->figures[blocks] += sign * event->blocks;
    replay->has_named_heaps |= bytes == NAMED_BYTES;
    replay->time_ms = event->time_ms;
    if (event->kind == EVENT_ALLOC)
        count_allocation(replay, stack, event);
    else if (event->kind == EVENT_FREE)
        count_free(replay, stack, event);
    replay->peak_bytes = MAX(replay->peak_bytes, replay->live_bytes);
    return stack->figures[bytes] >= 0 && stack->figures[blocks] >= 0;
}

/* `is_all` says that the log had no event after `time_ms`. */
static void finish(const struct replay *replay, const struct event_log *log, int64_t time_ms,
                   bool is_all) {
    struct snapshot *snapshot = replay->snapshot;
    if (is_all && !log->has_ended) {
        const char *reason = "its collector was killed or could not write";
        if (event_log_is_live(log))
            reason = "it is still running";
        time_ms = replay->time_ms;
        snapshot_add_message(snapshot, WARNING_LOG_UNFINISHED,
                             "the log stops at %s, before the end of the process: %s",
                             text_duration((double)time_ms).text, reason);
    }
    if (is_all && log->has_ended && time_ms >= snapshot->facts[FACT_TIME_MS]) {
        time_ms = snapshot->facts[FACT_TIME_MS];
    } else {
        snapshot_set_text(snapshot, TEXT_ENDING, NULL);
        snapshot->has_facts &= ~(1ULL << FACT_EXIT_STATUS | 1ULL << FACT_EXIT_SIGNAL);
    }
    snapshot_set_text(snapshot, TEXT_NAME, snapshot_kind_names[SNAPSHOT_REPLAYED]);
    if (replay->has_named_heaps)
        snapshot->has_figures |= NAMED_FIGURES;
    snapshot_set(snapshot, FACT_TIME_MS, time_ms);
    VEC_EACH (stack, snapshot->stacks)
        if (stack->variance <= 0 || !stack->figures[LIVE_BLOCKS])
            stack->variance = 0;
    snapshot_sum(snapshot);
    snapshot_set(snapshot, FACT_PEAK_BYTES,
                 snapshot->totals[LIVE_BYTES] - replay->live_bytes + replay->peak_bytes);
}

/* Brings `log->snapshot` to `time_ms`. */
static bool replay_log(struct event_log *log, int64_t time_ms, struct error *err) {
    struct replay replay = {.snapshot = log->snapshot, .budget = FIGURE_LIMIT};
    struct event event;
    bool has_more = event_log_next(log, &event, err);
    while (has_more && event.time_ms <= time_ms) {
        if (!apply(&replay, &event))
            return error_set(err, "cannot read %s: it is corrupt: its events at %s do not add up",
                             log->path, text_duration((double)event.time_ms).text);
        has_more = event_log_next(log, &event, err);
    }
    if (log->has_failed)
        return false;
    if (!log->snapshot->has_tree)
        return error_set(err, "%s holds no whole chunk", log->path);
    finish(&replay, log, time_ms, !has_more);
    return true;
}

struct snapshot *replay_until(const char *path, int64_t time_ms, struct error *err) {
    struct event_log *log = event_log_open(path, err);
    if (!log)
        return NULL;
    struct snapshot *snapshot = NULL;
    if (replay_log(log, time_ms, err)) {
        snapshot = log->snapshot;
        log->snapshot = NULL;
    }
    event_log_close(log);
    return snapshot;
}
