/* The commands that show snapshots: list, print, diff and trend. */
#include "cli/args/operands.h"
#include "cli/args/view_options.h"
#include "report/analysis/compare.h"
#include "report/analysis/holder_rows.h"
#include "report/analysis/replay.h"
#include "report/analysis/select.h"
#include "report/text/reports.h"

int list_main(struct arguments *arguments, struct error *err) {
    struct source_needs needs = operands_as_family(&arguments->operands);
    if (arguments->operands.count > 1 && !needs.other_count) {
        error_format(err, "list takes one source, or several processes' directories");
        return STATUS_FAILED;
    }
    struct source *source = source_open(arguments->operands.items[0], &needs, err);
    if (!source)
        return STATUS_FAILED;
    source_measure(source);
    struct sheet *latest = NULL;
    if (source->kind != SOURCE_STREAM)
        latest = sheet_load(source, source_select(source, NULL, err), err);
    struct screen screen = screen_for(stdout);
    if (arguments_value(arguments, OPTION_JSON))
        report_list_json(stdout, source, latest);
    else
        report_list(&screen, source, latest);
    sheet_free(latest);
    bool has_damage = source->damage;
    if (has_damage)
        error_format(err, "%s", source->damage);
    source_close(source);
    return has_damage ? STATUS_FAILED : STATUS_DONE;
}

static bool lacks_heap(const char *name, struct error *err) {
    return error_set(err, "--heap: the program reported no heap named \"%s\"", name);
}

static bool choose_heap(const struct arguments *arguments, struct sheet **sides, size_t count,
                        struct error *err) {
    const char *name = arguments_value(arguments, OPTION_HEAP);
    if (!name)
        return true;
    bool is_found = false;
    for (size_t i = 0; i < count; i++)
        is_found |= select_heap(sides[i], name);
    if (!is_found)
        return lacks_heap(name, err);
    return true;
}

/* Replaces the first `count` snapshots with their figures by thread or process, if the view asks.
 */
static bool regroup(const struct view *view, struct sheet **sides, size_t count,
                    struct error *err) {
    if (view->grouping != BY_THREAD && view->grouping != BY_PROCESS)
        return true;
    const struct snapshot *later = sides[count - 1]->snapshot;
    if (count > 1 && !snapshots_are_of_one_run(sides[0]->snapshot, later))
        later = NULL;
    bool is_by_thread = view->grouping == BY_THREAD;
    for (size_t i = 0; i < count; i++) {
        struct sheet *grouped;
        if (is_by_thread)
            grouped = select_threads(sides[i], later, view, err);
        else
            grouped = select_processes(sides[i], view, err);
        if (!grouped)
            return error_wrap(err, "--by %s", is_by_thread ? "thread" : "process");
        sheet_free(sides[i]);
        sides[i] = grouped;
    }
    return true;
}

/* The heap at the time that --at gives, rebuilt from the event log. */
static struct sheet *replay(const struct arguments *arguments, struct error *err) {
    if (arguments->operands.count > 1) {
        error_format(err, "give either a snapshot or --at, not both");
        return NULL;
    }
    int64_t time_ms = INT64_MAX;
    bool is_at_exit = text_same(arguments_value(arguments, OPTION_AT), "exit");
    if (!is_at_exit && !arguments_time(arguments, OPTION_AT, &time_ms, err))
        return NULL;
    char path[PATH_MAX];
    if (!source_of_one_process(arguments->operands.items[0], path, err))
        return NULL;
    return sheet_new(replay_until(path, time_ms, err), NULL);
}

static struct sheet *load_moment(const struct arguments *arguments, const struct view *view,
                                 struct error *err) {
    const struct text_list *operands = &arguments->operands;
    const char *at = arguments_value(arguments, OPTION_AT);
    if (!at && operands_as_family(operands).other_count)
        return operands_load_family(operands, view, err);
    if (operands->count > 2) {
        error_format(err,
                     "print takes one source and one snapshot, or several processes' directories");
        return NULL;
    }
    if (at)
        return replay(arguments, err);
    return operands_load_one(operands->items[0], operands_optional(operands, 1), view, err);
}

/* Applies --heap, --older-than and --by, which may replace the sheet. `age_ms` is -1 for any age.
 */
static bool narrow_one(const struct arguments *arguments, const struct view *view, int64_t age_ms,
                       struct sheet **sheet, struct error *err) {
    if (!choose_heap(arguments, sheet, 1, err))
        return false;
    if (age_ms >= 0 && !select_older(*sheet, age_ms, err))
        return error_wrap(err, "--older-than");
    return regroup(view, sheet, 1, err);
}

static int show_moment(struct arguments *arguments, struct view *view, struct error *err) {
    int64_t age_ms = -1;
    if (!arguments_time(arguments, OPTION_OLDER_THAN, &age_ms, err))
        return STATUS_FAILED;
    struct sheet *sheet = load_moment(arguments, view, err);
    int status = STATUS_FAILED;
    if (sheet && narrow_one(arguments, view, age_ms, &sheet, err))
        status = view_show(stdout, view, arguments, sheet, err);
    sheet_free(sheet);
    return status;
}

int print_main(struct arguments *arguments, struct error *err) {
    operands_choose_default_view(arguments);
    return view_run(arguments, show_moment, err);
}

/* Applies --heap, --new and --by, which may replace the sheets. */
static bool narrow_pair(const struct arguments *arguments, const struct view *view,
                        struct sheet *pair[2], struct error *err) {
    if (!choose_heap(arguments, pair, 2, err))
        return false;
    if (arguments_value(arguments, OPTION_NEW) && !select_new(pair[0], pair[1], err))
        return error_wrap(err, "--new");
    return regroup(view, pair, 2, err);
}

/* Rows by process keep just one figure, so that must be chosen before they are made. */
static enum figure lead_of(struct sheet *pair[2]) {
    struct balance before = balance_of(pair[0]->snapshot), after = balance_of(pair[1]->snapshot);
    struct balance change = balance_change(&before, &after);
    return balance_lead(&change);
}

static int show_difference(struct arguments *arguments, struct view *view, struct error *err) {
    struct sheet *pair[2];
    view->may_change_moment = !view->is_gated && !arguments_value(arguments, OPTION_JSON);
    if (!operands_load_pair(&arguments->operands, view, pair, err))
        return STATUS_FAILED;
    struct sheet *difference = NULL;
    if (view->grouping == BY_PROCESS && view->may_change_metric && !view->is_gated)
        view->metric = lead_of(pair);
    if (narrow_pair(arguments, view, pair, err))
        difference = compare_sheets(pair[0], pair[1], NULL);
    sheet_free(pair[0]);
    sheet_free(pair[1]);
    if (!difference)
        return STATUS_FAILED;
    int status = view_show(stdout, view, arguments, difference, err);
    sheet_free(difference);
    return status;
}

int diff_main(struct arguments *arguments, struct error *err) {
    operands_choose_default_view(arguments);
    return view_run(arguments, show_difference, err);
}

enum { FEWEST_TREND_MOMENTS = 3 };

struct gatherer {
    struct history *history;
    enum grouping grouping;
};

static void add_moment(void *context, const struct source_entry *entry, struct snapshot *snapshot,
                       struct family_members *members) {
    struct sheet *sheet = sheet_new(snapshot, members);
    const struct gatherer *gatherer = context;
    struct error has_no_scan;
    if (grouping_needs_scan(gatherer->grouping) &&
        !holder_rows_split(sheet, gatherer->grouping, &has_no_scan))
        sheet_free(sheet);
    else
        history_add(gatherer->history, entry->name, entry->time, sheet);
}

static bool gather_from_source(struct history *history, const struct text_list *paths,
                               enum grouping grouping, bool *has_clock, struct error *err) {
    struct gatherer gatherer = {history, grouping};
    const char *path = paths->items[0];
    struct source_needs needs = operands_as_family(paths);
    needs.wishes.scan =
        view_needs_scan_figures(&(struct view){.metric = history->metric, .grouping = grouping});
    needs.visit = add_moment;
    needs.context = &gatherer;
    struct source *source = source_open(path, &needs, err);
    if (!source)
        return false;
    bool in_seconds = text_same(source->time_unit, "s");
    *has_clock = in_seconds || text_same(source->time_unit, "ms");
    if (in_seconds)
        VEC_EACH (moment, history->moments)
            moment->time *= 1000;
    source_close(source);
    if (history->moments.count >= FEWEST_TREND_MOMENTS)
        return true;
    const char *wanted = grouping_needs_scan(grouping) ? "scans" : "trees";
    if (history->metric != LIVE_BYTES)
        wanted = figure_table[history->metric].name;
    return error_set(err,
                     "a trend needs three numbered snapshots with %s, and %s has %zu; for two, "
                     "use `mtracer diff`",
                     wanted, path, history->moments.count);
}

/* Whether the snapshot's time can follow the history's on one clock. */
static bool continues_clock(const struct history *history, const struct snapshot *snapshot) {
    if (!snapshot_knows(snapshot, FACT_TIME_MS))
        return false;
    if (!history->latest)
        return true;
    const struct snapshot *last = history->latest->snapshot;
    return last->facts[FACT_RUN_ID] == snapshot->facts[FACT_RUN_ID] &&
           last->facts[FACT_TIME_MS] <= snapshot->facts[FACT_TIME_MS];
}

static bool gather_from_files(struct history *history, const struct text_list *paths,
                              enum grouping grouping, bool *has_clock, struct error *err) {
    if (paths->count < FEWEST_TREND_MOMENTS)
        return error_set(
            err, "a trend needs one source or at least three files; for two, use `mtracer diff`");
    *has_clock = true;
    VEC_EACH (path, *paths) {
        struct sheet *sheet =
            operands_load_one(*path, NULL, &(struct view){.grouping = grouping}, err);
        if (!sheet)
            return false;
        if (!sheet->snapshot->has_tree) {
            sheet_free(sheet);
            return error_set(err, "%s has no snapshot with a tree", *path);
        }
        if (!snapshot_has(sheet->snapshot, history->metric)) {
            sheet_free(sheet);
            return error_set(err, "%s does not record %s", *path,
                             figure_table[history->metric].name);
        }
        if (!continues_clock(history, sheet->snapshot))
            *has_clock = false;
        history_add(history, *path, (double)sheet->snapshot->facts[FACT_TIME_MS], sheet);
    }
    return true;
}

static bool gather(struct history *history, const struct text_list *paths, enum grouping grouping,
                   bool *has_clock, struct error *err) {
    if (grouping == BY_THREAD)
        return error_set(err, "--by thread goes with print and diff");
    bool ok;
    if (paths->count == 1 || operands_as_family(paths).other_count)
        ok = gather_from_source(history, paths, grouping, has_clock, err);
    else
        ok = gather_from_files(history, paths, grouping, has_clock, err);
    if (!ok)
        return false;
    if (history->heap && !history->has_heap)
        return lacks_heap(history->heap, err);
    if (grouping == BY_PROCESS && !history->course)
        return error_set(
            err, "--by process needs a family: the folder that holds the processes' directories");
    return true;
}

/* Gathers the history again by another figure, if the heap does not explain its growth. */
static void follow_the_lead(struct history *history, const struct text_list *paths,
                            struct view *view) {
    struct history_span span = history_late_span(history);
    struct balance change = balance_change(span.before, span.after);
    struct history other = {.metric = balance_lead(&change)};
    bool has_clock;
    if (other.metric != history->metric &&
        gather(&other, paths, view->grouping, &has_clock, &(struct error){0})) {
        history_release(history);
        *history = other;
        view->metric = other.metric;
    } else {
        history_release(&other);
    }
}

static int show_trend(struct arguments *arguments, struct view *view, struct error *err) {
    if (!figure_table[view->metric].is_bytes) {
        error_format(err, "--metric: a trend follows bytes, not %s",
                     figure_table[view->metric].name);
        return STATUS_FAILED;
    }
    struct history history = {.metric = view->metric,
                              .heap = arguments_value(arguments, OPTION_HEAP)};
    bool has_clock = false;
    bool ok = gather(&history, &arguments->operands, view->grouping, &has_clock, err);
    if (ok && view->may_change_metric)
        follow_the_lead(&history, &arguments->operands, view);
    struct screen screen = screen_for(stdout);
    if (ok && arguments_value(arguments, OPTION_JSON))
        report_trend_json(stdout, &history, view, has_clock);
    else if (ok)
        report_trend(&screen, &history, *view, has_clock);
    history_release(&history);
    return ok ? STATUS_DONE : STATUS_FAILED;
}

int trend_main(struct arguments *arguments, struct error *err) {
    operands_choose_default_view(arguments);
    return view_run(arguments, show_trend, err);
}
