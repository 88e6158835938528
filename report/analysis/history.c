#include "report/analysis/history.h"

#include "base/text.h"
#include "report/analysis/compare.h"
#include "report/analysis/estimate.h"
#include "report/analysis/group_rows.h"
#include "report/analysis/select.h"

#include <string.h>
#include <sys/param.h>

static void drop_empty_stacks(struct sheet *sheet, enum figure metric) {
    struct snapshot *snapshot = sheet->snapshot;
    bool *has_share = must_calloc(snapshot->stacks.count, sizeof *has_share);
    size_t share_count = 0;
    VEC_EACH (share, sheet->members.shares) {
        if (!member_share_of(share, metric) &&
            !member_share_of(share, figure_table[metric].partner))
            continue;
        has_share[share->stack] = true;
        sheet->members.shares.items[share_count++] = *share;
    }
    sheet->members.shares.count = share_count;
    uint32_t *numbers = must_calloc(snapshot->stacks.count, sizeof *numbers);
    uint32_t kept = 0;
    VEC_EACH (stack, snapshot->stacks) {
        size_t old = (size_t)(stack - snapshot->stacks.items);
        numbers[old] = kept;
        if (has_share[old] || stack->figures[metric] ||
            stack->figures[figure_table[metric].partner]) {
            struct row row = *sheet_row(sheet, stack);
            if (sheet->rows.count)
                *sheet_edit_row(sheet, kept) = row;
            snapshot->stacks.items[kept++] = *stack;
        }
    }
    VEC_EACH (share, sheet->members.shares)
        share->stack = numbers[share->stack];
    free(has_share);
    free(numbers);
    snapshot->stacks.count = kept;
    if (sheet->rows.count > kept)
        sheet->rows.count = kept;
    snapshot->lost_groups.count = snapshot->holdings.count = 0;
}

/* Turns a difference back into its later side, with the earlier side's stacks still in it. */
static void undo_subtraction(struct sheet *sheet, const struct snapshot *later) {
    struct snapshot *joined = sheet->snapshot;
    for (size_t id = 0; id < joined->stacks.count; id++) {
        struct stack *stack = &joined->stacks.items[id];
        struct row *row = sheet_edit_row(sheet, id);
        for (int figure = 0; figure < FIGURE_COUNT; figure++)
            stack->figures[figure] += row->before[figure];
        row->before = NULL;
        stack->histogram = (struct histogram){0};
        stack->variance = 0;
    }
    sheet->difference = NULL;
    joined->has_facts = later->has_facts;
    memcpy(joined->facts, later->facts, sizeof joined->facts);
    memcpy(joined->totals, later->totals, sizeof joined->totals);
    message_remove(&joined->warnings, WARNING_THRESHOLD_IN_PAIR);
    message_remove(&joined->warnings, WARNING_REPLACED);
    joined->unread_counts.count = joined->groups.count = 0;
}

static void extend_course(struct history *history, const struct sheet *sheet,
                          struct stack_map map) {
    if (sheet->members.list.count && !history->course && member_shares_have(history->metric)) {
        history->course = ARENA_NEW(&history->arena, struct family_course, 1);
        history->course->metric = history->metric;
    }
    if (!history->course)
        return;
    VEC_EACH (stack, history->course->stacks)
        *stack = map.from_before[*stack];
    family_course_add(history->course, sheet, map.from_after);
}

/* Moves each series of `history->latest` to its stack of `joined`, adding up those that meet there,
 * and gives every stack its value at `moment`. */
static void extend_series(struct history *history, const struct snapshot *joined,
                          const uint32_t *new_numbers, size_t moment) {
    int64_t **series = must_calloc(joined->stacks.count, sizeof *series);
    size_t old_count = history->latest ? history->latest->snapshot->stacks.count : 0;
    for (size_t old = 0; old < old_count; old++) {
        uint32_t id = new_numbers[old];
        if (!series[id]) {
            series[id] = history->series[old];
            continue;
        }
        for (size_t i = 0; i < moment; i++)
            series[id][i] += history->series[old][i];
        free(history->series[old]);
    }
    for (size_t id = 0; id < joined->stacks.count; id++) {
        if (series[id])
            series[id] = must_realloc(series[id], moment + 1, sizeof **series);
        else
            series[id] = must_calloc(moment + 1, sizeof **series);
        series[id][moment] = joined->stacks.items[id].figures[history->metric];
    }
    free(history->series);
    history->series = series;
}

void history_add(struct history *history, const char *name, double time, struct sheet *sheet) {
    struct snapshot *snapshot = sheet->snapshot;
    if (history->heap)
        history->has_heap |= select_heap(sheet, history->heap);
    if (history->metric != LIVE_BYTES && !snapshot_has(snapshot, history->metric)) {
        sheet_free(sheet);
        return;
    }
    size_t moment = history->moments.count;
    VEC_PUSH(history->moments, (struct moment){.name = arena_strdup(&history->arena, name),
                                               .time = time,
                                               .live_bytes = snapshot->totals[LIVE_BYTES],
                                               .bytes = group_rows_total(snapshot, history->metric),
                                               .balance = balance_of(snapshot)});
    if (figure_is_of_pages(history->metric))
        group_rows_add(sheet, GROUP_ROWS_OF_SERIES, ALL_MEMORY_KINDS);
    drop_empty_stacks(sheet, history->metric);
    struct sheet *earlier = history->latest;
    if (!earlier)
        earlier = sheet_like(sheet);
    members_release(&earlier->members); /* so the later side's stay as they are */
    struct stack_map map;
    struct sheet *latest = compare_sheets(earlier, sheet, &map);
    undo_subtraction(latest, snapshot);
    struct snapshot *joined = latest->snapshot;
    for (size_t id = 0; id < snapshot->stacks.count; id++)
        joined->stacks.items[map.from_after[id]].variance += snapshot->stacks.items[id].variance;
    for (size_t old = 0; old < earlier->snapshot->stacks.count; old++)
        latest->rows.items[map.from_before[old]].may_be_hidden |=
            earlier->rows.items[old].may_be_hidden;
    extend_course(history, sheet, map);
    extend_series(history, joined, map.from_before, moment);
    free(map.from_before);
    free(map.from_after);
    sheet_free(earlier);
    sheet_free(sheet);
    history->latest = latest;
}

void history_release(struct history *history) {
    for (size_t id = 0; history->latest && id < history->latest->snapshot->stacks.count; id++)
        free(history->series[id]);
    free(history->series);
    sheet_free(history->latest);
    VEC_FREE(history->moments);
    if (history->course)
        family_course_release(history->course);
    arena_release(&history->arena);
}

struct history_span history_late_span(const struct history *history) {
    enum { LONG_HISTORY = 5 };
    const struct moment *first = history->moments.items, *last = first + history->moments.count - 1;
    if (history->moments.count >= LONG_HISTORY)
        first += history->moments.count / 3;
    struct history_span span = {&first->balance, &first->balance};
    for (const struct moment *moment = first + 1; moment <= last; moment++)
        if (balance_is_better_end(span.before, span.after, &moment->balance))
            span.after = &moment->balance;
    return span;
}

static int most_worrying_first(const void *left, const void *right) {
    const struct trend_row *a = left, *b = right;
    if (a->verdict != b->verdict)
        return ORDER(a->verdict, b->verdict);
    if (a->verdict == VERDICT_GROWING && a->rate != b->rate)
        return ORDER(b->rate, a->rate);
    if (a->highest != b->highest)
        return ORDER(b->highest, a->highest);
    return ORDER(a->stack, b->stack);
}

static void judge_by_processes(const struct history *history, struct trend *trend) {
    struct path_verdict *verdicts =
        ARENA_NEW(&trend->arena, struct path_verdict, trend->rows.count);
    for (size_t i = 0; i < trend->rows.count; i++)
        verdicts[i] =
            (struct path_verdict){trend->rows.items[i].verdict, trend->rows.items[i].rate};
    trend->members = family_course_judge(history->course, trend->viewed.stack_map, verdicts,
                                         trend->rows.count, trend->viewed.sheet->snapshot);
    for (size_t i = 0; i < trend->rows.count; i++) {
        trend->rows.items[i].verdict = verdicts[i].verdict;
        trend->rows.items[i].rate = verdicts[i].bytes_per_ms;
    }
}

/* The series of the viewed stacks, one after another. They live in the trend's arena. */
static const int64_t *sum_series(const struct history *history, struct trend *trend) {
    size_t count = history->moments.count;
    int64_t *sums =
        ARENA_NEW(&trend->arena, int64_t, trend->viewed.sheet->snapshot->stacks.count * count);
    for (size_t id = 0; id < history->latest->snapshot->stacks.count; id++) {
        uint32_t row = trend->viewed.stack_map[id];
        if (row == UINT32_MAX)
            continue;
        for (size_t i = 0; i < count; i++)
            sums[row * count + i] += history->series[id][i];
    }
    return sums;
}

struct trend history_trend(const struct history *history, const struct view *view, bool has_clock) {
    size_t count = history->moments.count;
    size_t from = verdict_rate_start(count);
    double span = history->moments.items[count - 1].time - history->moments.items[from].time;
    struct trend trend = {.viewed = view_apply(history->latest, view, false),
                          .rate_is_per_snapshot = !has_clock || span <= 0};
    struct snapshot *snapshot = trend.viewed.sheet->snapshot;
    if (trend.rate_is_per_snapshot)
        span = (double)(count - 1 - from);
    const int64_t *sums = sum_series(history, &trend);
    double *times = ARENA_NEW(&trend.arena, double, count);
    bool *is_hasty = ARENA_NEW(&trend.arena, bool, count);
    for (size_t i = 0; has_clock && i < count; i++)
        times[i] = history->moments.items[i].time;
    verdict_mark_hasty(times, count, is_hasty);
    VEC_EACH (stack, snapshot->stacks) {
        struct trend_row row = {.stack = stack,
                                .series = sums + (size_t)(stack - snapshot->stacks.items) * count};
        for (size_t i = 0; i < count; i++)
            row.highest = MAX(row.highest, row.series[i]);
        double noise = estimate_series_noise(snapshot, stack, row.series, count);
        if (figure_is_of_pages(history->metric))
            noise = MAX(noise, PAGE_NOISE_BYTES);
        row.verdict = verdict_without(is_hasty, times, row.series, count, noise);
        if (count > 1)
            row.rate = (double)(row.series[count - 1] - row.series[from]) / span;
        VEC_PUSH(trend.rows, row);
        if (sheet_row(trend.viewed.sheet, stack)->may_be_hidden)
            snapshot_add_message(
                snapshot, WARNING_THRESHOLD_IN_TREND,
                "a path marked ? was under massif's threshold in some snapshots, so its series is "
                "too low there and its verdict may be wrong (record with --threshold=0)");
    }
    if (history->course && !trend.rate_is_per_snapshot)
        judge_by_processes(history, &trend);
    VEC_SORT(trend.rows, most_worrying_first);
    return trend;
}

void trend_release(struct trend *trend) {
    view_result_release(&trend->viewed);
    VEC_FREE(trend->rows);
    VEC_FREE(trend->members);
    arena_release(&trend->arena);
}
