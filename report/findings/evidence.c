#include "report/findings/evidence.h"

#include "report/analysis/estimate.h"
#include "snapshot/function_names.h"
#include "snapshot/languages.h"

#include <math.h>
#include <sys/param.h>

#define SLOWED_RATE 0.6
enum { JUDGED_ROWS = 40, PATH_COLUMNS = 150 };

/* By stack of `look`: the stack of the difference that has it, if the last look has it too. */
static uint32_t *map_through_last(const struct sheet *look, const struct sheet *last,
                                  const uint32_t *of_last) {
    struct stack_map map;
    struct sheet *joined = compare_sheets(look, last, &map);
    size_t count = joined->snapshot->stacks.count;
    uint32_t *of_joined = must_calloc(count, sizeof *of_joined);
    for (size_t i = 0; i < count; i++)
        of_joined[i] = UINT32_MAX;
    for (size_t i = 0; i < last->snapshot->stacks.count; i++)
        of_joined[map.from_after[i]] = of_last[i];
    for (size_t i = 0; i < look->snapshot->stacks.count; i++)
        map.from_before[i] = of_joined[map.from_before[i]];
    free(of_joined);
    free(map.from_after);
    sheet_free(joined);
    return map.from_before;
}

static void compare_looks(struct evidence *evidence) {
    const struct look *looks = evidence->looks->items;
    size_t last = evidence->count - 1;
    struct stack_map map;
    evidence->own_sheet = compare_sheets(looks[0].sheet, looks[last].sheet, &map);
    evidence->sheet = evidence->own_sheet;
    evidence->change = sheet_change(evidence->sheet);
    evidence->stacks_of[0] = map.from_before;
    evidence->stacks_of[last] = map.from_after;
    for (size_t i = 1; i < last; i++)
        evidence->stacks_of[i] =
            map_through_last(looks[i].sheet, looks[last].sheet, map.from_after);
}

/* What holds a block there is an object in a heap that a scan cannot read, so paths say more. */
static bool has_managed_frames(const struct snapshot *snapshot) {
    VEC_EACH (frame, snapshot->frames)
        if (frame_is_of_language(frame) && !frame_is_interpreted(frame))
            return true;
    return false;
}

struct evidence evidence_of_looks(struct findings *findings, const struct looks *looks) {
    struct evidence evidence = {.findings = findings,
                                .looks = looks,
                                .count = looks->count,
                                .sheet = looks->items[0].sheet,
                                .change = looks->items[0].balance,
                                .has_holders = looks_have_holders(looks) &&
                                               !has_managed_frames(looks_last(looks))};
    for (size_t i = 0; i < looks->count; i++) {
        evidence.balances[i] = looks->items[i].balance;
        evidence.times[i] = looks->lacks_clock ? 0 : looks->items[i].time;
    }
    if (looks->count > 1)
        compare_looks(&evidence);
    return evidence;
}

struct evidence evidence_of_difference(struct findings *findings, const struct sheet *difference) {
    return (struct evidence){
        .findings = findings,
        .count = 2,
        .balances = {difference->difference->before, difference->difference->after},
        .times = {0, (double)difference->snapshot->facts[FACT_TIME_MS]},
        .sheet = difference,
        .change = sheet_change(difference),
        .has_holders = difference->snapshot->holders.count};
}

void evidence_release(struct evidence *evidence) {
    for (size_t i = 0; i < LOOK_LIMIT; i++)
        free(evidence->stacks_of[i]);
    sheet_free(evidence->own_sheet);
}

/* By row of the view: a figure of that look. The caller frees them. */
static int64_t *sum_by_row(const struct evidence *evidence, const struct view_result *viewed,
                           size_t look, enum figure figure) {
    const struct snapshot *snapshot = evidence->looks->items[look].sheet->snapshot;
    int64_t *sums = must_calloc(viewed->sheet->snapshot->stacks.count, sizeof *sums);
    for (size_t i = 0; i < snapshot->stacks.count; i++) {
        uint32_t stack = evidence->stacks_of[look] ? evidence->stacks_of[look][i] : (uint32_t)i;
        if (stack != UINT32_MAX && viewed->stack_map[stack] != UINT32_MAX)
            sums[viewed->stack_map[stack]] += snapshot->stacks.items[i].figures[figure];
    }
    return sums;
}

int64_t evidence_figure(const struct evidence *evidence, const struct rows *rows,
                        const struct stack *row, size_t look, enum figure figure) {
    if (!evidence->looks)
        return row->figures[figure];
    int64_t *sums = sum_by_row(evidence, &rows->viewed, look, figure);
    int64_t sum = sums[row - rows->viewed.sheet->snapshot->stacks.items];
    free(sums);
    return sum;
}

/* A group has no stack, but its row's label starts with its name. */
static int64_t bytes_of_group(const struct snapshot *look, const struct finding *finding) {
    const char *label = stack_frame(finding->sheet->snapshot, finding->stack, 0)->function;
    int64_t bytes = 0;
    VEC_EACH (group, look->groups)
        if (group->kind == sheet_row(finding->sheet, finding->stack)->memory_kind &&
            text_starts(label, group->name))
            bytes += group->resident_bytes;
    return bytes;
}

bool finding_is_of_group(const struct finding *finding) {
    return finding->figure == RESIDENT_BYTES && finding->stack->depth &&
           stack_frame(finding->sheet->snapshot, finding->stack, 0)->flags & FRAME_LABEL;
}

static void fill_series(const struct evidence *evidence, struct rows *rows, enum figure metric) {
    const struct stack *first_row = rows->viewed.sheet->snapshot->stacks.items;
    for (size_t look = 0; look < evidence->count; look++) {
        int64_t *sums = sum_by_row(evidence, &rows->viewed, look, metric);
        VEC_EACH (finding, rows->list) {
            if (finding_is_of_group(finding))
                finding->series[look] =
                    bytes_of_group(evidence->looks->items[look].sheet->snapshot, finding);
            else
                finding->series[look] = sums[finding->stack - first_row];
        }
        free(sums);
    }
}

struct rows evidence_rows(struct evidence *evidence, struct view view) {
    if (evidence->findings->filter)
        view.filter = *evidence->findings->filter;
    view.simplifies = view.merges_addresses = view.merges_caller_lines = true;
    view.reaches_users_line = true;
    view.path_columns = PATH_COLUMNS;
    view.looks_past_pools = evidence_is_change(evidence) && view.grouping == BY_STACK &&
                            view.metric == LIVE_BYTES && !view.depth;
    struct rows rows = {.viewed = view_apply(evidence->sheet, &view, true)};
    VEC_PUSH(evidence->findings->sheets, rows.viewed.sheet);
    struct ranking ranking = view_result_rank(&rows.viewed, &view, 0, false);
    VEC_EACH (stack, ranking)
        if ((*stack)->figures[view.metric] > 0 && rows.list.count < JUDGED_ROWS)
            VEC_PUSH(rows.list, (struct finding){.bytes = (*stack)->figures[view.metric],
                                                 .sheet = rows.viewed.sheet,
                                                 .stack = *stack,
                                                 .figure = view.metric});
    VEC_FREE(ranking);
    if (evidence->count > 2)
        fill_series(evidence, &rows, view.metric);
    return rows;
}

void rows_release(struct rows *rows) {
    free(rows->viewed.stack_map);
    VEC_FREE(rows->list);
}

void evidence_measure(const struct evidence *evidence, struct finding *finding) {
    finding->bytes = finding->series[evidence->count - 1];
    if (evidence_is_change(evidence))
        finding->bytes -= finding->series[0];
}

struct finding evidence_of_kind(const struct evidence *evidence, enum finding_kind kind,
                                enum memory_kind memory) {
    struct finding finding = {.kind = kind};
    for (size_t i = 0; evidence->change.is_known && i < evidence->count; i++)
        finding.series[i] = evidence->balances[i].by_kind[memory];
    evidence_measure(evidence, &finding);
    return finding;
}

struct finding evidence_of_fact(const struct evidence *evidence, enum finding_kind kind,
                                enum fact fact) {
    struct finding finding = {.kind = kind};
    for (size_t i = 0; balance_knows(&evidence->change, fact) && i < evidence->count; i++)
        finding.series[i] = evidence->balances[i].facts[fact];
    evidence_measure(evidence, &finding);
    return finding;
}

struct finding evidence_of_live_heap(const struct evidence *evidence) {
    struct finding finding = {.kind = FINDING_ALLOCATED};
    for (size_t i = 0; i < evidence->count; i++)
        finding.series[i] = evidence->balances[i].live_bytes;
    evidence_measure(evidence, &finding);
    return finding;
}

void finding_add(struct finding *finding, const struct finding *other, int sign) {
    finding->bytes += sign * other->bytes;
    for (size_t i = 0; i < LOOK_LIMIT; i++)
        finding->series[i] += sign * other->series[i];
}

int64_t evidence_least(const struct evidence *evidence, int64_t least) {
    /* Of three or four values, chance alone often puts each above the last. */
    enum { LOOKS_BEYOND_CHANCE = 5, PARTS_OF_RSS = 500 };
    if (evidence->count >= LOOKS_BEYOND_CHANCE)
        return least;
    return MAX(least, evidence->balances[evidence->count - 1].facts[FACT_RSS_BYTES] / PARTS_OF_RSS);
}

/* A trend's test is for long series. Of a few looks, one step or a sawtooth would pass it. */
static bool rises_beyond_chance(const struct finding *finding, size_t count) {
    enum { PARTS_OF_A_RISE = 50, RISES_OF_A_SMALL_ONE = 3 };
    size_t rises = 0;
    int64_t deepest_fall = 0;
    for (size_t i = 1; i < count; i++) {
        int64_t step = finding->series[i] - finding->series[i - 1];
        rises += step > finding->bytes / PARTS_OF_A_RISE;
        deepest_fall = MAX(deepest_fall, -step);
    }
    size_t needed = finding->bytes < NOTABLE_BYTES ? MIN(RISES_OF_A_SMALL_ONE, count - 1) : 2;
    return rises >= needed && deepest_fall * 3 < finding->bytes;
}

/* Whether it rose in every step, and in the last at well under its average rate, as a cache does
 * that is nearly full. An array that doubles has steps with no rise, and does not count. */
static bool has_slowed(const struct evidence *evidence, const struct finding *finding) {
    const int64_t *series = finding->series;
    const double *times = evidence->times;
    size_t last = evidence->count - 1;
    for (size_t i = 1; i < last; i++)
        if (series[i] <= series[i - 1])
            return false;
    double share = 1 / (double)last;
    if (times[last] > times[0])
        share = (times[last] - times[last - 1]) / (times[last] - times[0]);
    return (double)(series[last] - series[last - 1]) < SLOWED_RATE * share * (double)finding->bytes;
}

static int64_t late_bytes_of(const struct evidence *evidence, const struct finding *finding) {
    enum { LEAST_PARTS = 10 }; /* an array rests between its doublings */
    size_t last = evidence->count - 1, from = verdict_rate_start(evidence->count);
    double factor = (double)last / (double)(last - from);
    if (evidence->times[last] > evidence->times[from])
        factor = (evidence->times[last] - evidence->times[0]) /
                 (evidence->times[last] - evidence->times[from]);
    double late = (double)(finding->series[last] - finding->series[from]) * factor;
    return (int64_t)fmin(fmax(late, (double)finding->bytes / LEAST_PARTS), (double)finding->bytes);
}

void evidence_judge(const struct evidence *evidence, struct finding *finding, int64_t least) {
    size_t count = evidence->count;
    finding->verdict = NO_VERDICT;
    finding->late_bytes = finding->bytes;
    if (count < 3)
        return;
    least = evidence_least(evidence, least);
    double noise = (double)least / 4;
    if (finding->stack && finding->figure == LIVE_BYTES)
        noise = fmax(noise, estimate_series_noise(finding->sheet->snapshot, finding->stack,
                                                  finding->series, count));
    bool is_hasty[LOOK_LIMIT] = {0};
    verdict_mark_hasty(evidence->times, count, is_hasty);
    finding->verdict = verdict_without(is_hasty, evidence->times, finding->series, count, noise);
    if (llabs(finding->bytes) < least)
        finding->verdict = VERDICT_STEADY;
    else if (finding_grows(finding) && !rises_beyond_chance(finding, count))
        finding->verdict = VERDICT_FLUCTUATING;
    else if (finding_grows(finding))
        finding->late_bytes = late_bytes_of(evidence, finding);
    finding->is_slowing = finding_grows(finding) && has_slowed(evidence, finding);
}

bool evidence_admits(const struct evidence *evidence, struct finding *finding, int64_t least) {
    enum { PARTS_OF_ALL = 100, PARTS_OF_A_SMALL_ONE = 10 };
    evidence_judge(evidence, finding, least);
    if (finding_grows(finding))
        return true;
    int64_t all = MAX(evidence->change.facts[FACT_RSS_BYTES], evidence->change.live_bytes);
    if (!evidence_is_change(evidence) && finding->kind == FINDING_LOST)
        return true;
    if (evidence->count > 2)
        least = MAX(least, LEAST_PAGE_BYTES);
    else if (finding->stack) /* of a small heap, a small row may be all there is to say */
        least = MIN(least, MAX(all / PARTS_OF_A_SMALL_ONE, 1));
    return llabs(finding->bytes) >= MAX(least, all / PARTS_OF_ALL);
}

void evidence_add_or_set_aside(struct evidence *evidence, struct finding finding, int64_t least) {
    finding.is_aside |= !evidence_admits(evidence, &finding, least);
    if (llabs(finding.bytes) >= LEAST_HEAP_BYTES)
        VEC_PUSH(evidence->list, finding);
}

const char *evidence_path(struct evidence *evidence, const struct finding *finding) {
    const struct snapshot *snapshot = finding->sheet->snapshot;
    struct buffer text = {0};
    for (uint32_t level = 0; level < finding->stack->depth; level++) {
        buffer_add_text(&text, level ? " < " : "");
        frame_add_text(&text, snapshot, stack_frame(snapshot, finding->stack, level));
    }
    const char *path = NULL;
    if (text.count)
        path = arena_strdup(&evidence->findings->arena, buffer_text(&text));
    VEC_FREE(text);
    return path;
}
