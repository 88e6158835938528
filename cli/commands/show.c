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
        return -1;
    }
    struct source *source = source_open(arguments->operands.items[0], &needs, err);
    if (!source)
        return -1;
    source_measure(source);
    struct sheet *latest = source->kind == SOURCE_STREAM
                               ? NULL
                               : sheet_load(source, source_select(source, NULL, err), err);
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
    return has_damage ? -1 : STATUS_DONE;
}

static bool lacks_heap(const char *name, struct error *err) {
    return error_set(err, "--heap: the program reported no heap named \"%s\"", name);
}

static bool choose_heap(const struct arguments *arguments, struct sheet **sides, size_t count,
                        struct error *err) {
    const char *name = arguments_value(arguments, OPTION_HEAP);
    bool is_found = !name;
    for (size_t i = 0; name && i < count; i++)
        is_found |= select_heap(sides[i], name);
    return is_found || lacks_heap(name, err);
}

/* Replaces the first `count` snapshots with their figures by thread or process, if the view asks.
 */
static bool regroup(const struct view *view, struct sheet **sides, size_t count,
                    struct error *err) {
    const struct snapshot *later = sides[count - 1]->snapshot;
    if (count > 1 && !compare_is_one_run(sides[0]->snapshot, later))
        later = NULL;
    bool is_by_thread = view->grouping == BY_THREAD;
    for (size_t i = 0; i < count && (is_by_thread || view->grouping == BY_PROCESS); i++) {
        struct sheet *grouped = is_by_thread ? select_threads(sides[i], later, view, err)
                                             : select_processes(sides[i], view, err);
        if (!grouped)
            return error_wrap(err, "--by %s", is_by_thread ? "thread" : "process");
        sheet_free(sides[i]);
        sides[i] = grouped;
    }
    return true;
}

static struct sheet *load_moment(const struct arguments *arguments, const struct view *view,
                                 struct error *err) {
    const struct text_list *operands = &arguments->operands;
    const char *at = arguments_value(arguments, OPTION_AT);
    int64_t time_ms = INT64_MAX;
    if (!at && operands_as_family(operands).other_count)
        return operands_load_family(operands, view, err);
    if (operands->count > 2) {
        error_format(err,
                     "print takes one source and one snapshot, or several processes' directories");
        return NULL;
    }
    if (!at)
        return operands_load_one(operands->items[0],
                                 operands->count > 1 ? operands->items[1] : NULL, view, err);
    bool ok = operands->count == 1 || error_set(err, "give either a snapshot or --at, not both");
    return ok && (text_same(at, "exit") || arguments_time(arguments, OPTION_AT, &time_ms, err))
               ? sheet_new(replay_until(operands->items[0], time_ms, err), NULL)
               : NULL;
}

static struct sheet *load_for_print(const struct arguments *arguments, const struct view *view,
                                    struct error *err) {
    int64_t age_ms = -1;
    if (!arguments_time(arguments, OPTION_OLDER_THAN, &age_ms, err))
        return NULL;
    struct sheet *sheet = load_moment(arguments, view, err);
    if (sheet && choose_heap(arguments, &sheet, 1, err) &&
        (age_ms < 0 || select_older(sheet, age_ms, err) || error_wrap(err, "--older-than")) &&
        regroup(view, &sheet, 1, err))
        return sheet;
    sheet_free(sheet);
    return NULL;
}

static struct sheet *load_for_diff(const struct arguments *arguments, const struct view *view,
                                   struct error *err) {
    struct sheet *pair[2];
    if (!operands_load_pair(&arguments->operands, view, pair, err))
        return NULL;
    bool ok = choose_heap(arguments, pair, 2, err) &&
              (!arguments_value(arguments, OPTION_NEW) || select_new(pair[0], pair[1], err) ||
               error_wrap(err, "--new")) &&
              regroup(view, pair, 2, err);
    struct sheet *difference = ok ? compare_sheets(pair[0], pair[1], NULL) : NULL;
    sheet_free(pair[0]);
    sheet_free(pair[1]);
    return difference;
}

static int show(struct arguments *arguments,
                struct sheet *(*load)(const struct arguments *, const struct view *,
                                      struct error *),
                struct error *err) {
    struct view view;
    operands_choose_default_view(arguments);
    struct sheet *sheet =
        view_from_arguments(&view, arguments, err) ? load(arguments, &view, err) : NULL;
    int status = sheet ? view_show(stdout, &view, arguments, sheet, err) : -1;
    sheet_free(sheet);
    filter_release(&view.filter);
    return status;
}

int print_main(struct arguments *arguments, struct error *err) {
    return show(arguments, load_for_print, err);
}

int diff_main(struct arguments *arguments, struct error *err) {
    return show(arguments, load_for_diff, err);
}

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
    needs.wishes.scan = grouping_needs_scan(grouping);
    needs.visit = add_moment;
    needs.context = &gatherer;
    struct source *source = source_open(path, &needs, err);
    if (!source)
        return false;
    bool in_seconds = text_same(source->time_unit, "s");
    *has_clock = in_seconds || text_same(source->time_unit, "ms");
    VEC_EACH (moment, history->moments)
        moment->time *= in_seconds ? 1000 : 1;
    source_close(source);
    return history->moments.count >= 3 ||
           error_set(err,
                     "a trend needs three numbered snapshots with %s, and %s has %zu; for two, "
                     "use `mtracer diff`",
                     grouping_needs_scan(grouping) ? "scans" : "trees", path,
                     history->moments.count);
}

static bool gather_from_files(struct history *history, const struct text_list *paths,
                              enum grouping grouping, bool *has_clock, struct error *err) {
    if (paths->count < 3)
        return error_set(
            err, "a trend needs one source or at least three files; for two, use `mtracer diff`");
    *has_clock = true;
    VEC_EACH (path, *paths) {
        struct sheet *sheet =
            operands_load_one(*path, NULL, &(struct view){.grouping = grouping}, err);
        if (sheet && !sheet->snapshot->has_tree)
            error_format(err, "%s has no snapshot with a tree", *path);
        if (!sheet || !sheet->snapshot->has_tree) {
            sheet_free(sheet);
            return false;
        }
        const struct snapshot *last = history->latest ? history->latest->snapshot : NULL;
        *has_clock &=
            snapshot_knows(sheet->snapshot, FACT_TIME_MS) &&
            (!last || (last->facts[FACT_RUN_ID] == sheet->snapshot->facts[FACT_RUN_ID] &&
                       last->facts[FACT_TIME_MS] <= sheet->snapshot->facts[FACT_TIME_MS]));
        history_add(history, *path, (double)sheet->snapshot->facts[FACT_TIME_MS], sheet);
    }
    return true;
}

int trend_main(struct arguments *arguments, struct error *err) {
    struct view view;
    struct history history = {.heap = arguments_value(arguments, OPTION_HEAP)};
    bool has_clock = false;
    const struct text_list *paths = &arguments->operands;
    operands_choose_default_view(arguments);
    bool ok =
        view_from_arguments(&view, arguments, err) &&
        (view.grouping != BY_THREAD || error_set(err, "--by thread goes with print and diff")) &&
        (paths->count == 1 || operands_as_family(paths).other_count
             ? gather_from_source(&history, paths, view.grouping, &has_clock, err)
             : gather_from_files(&history, paths, view.grouping, &has_clock, err)) &&
        (!history.heap || history.has_heap || lacks_heap(history.heap, err)) &&
        (view.grouping != BY_PROCESS || history.course ||
         error_set(
             err, "--by process needs a family: the folder that holds the processes' directories"));
    struct screen screen = screen_for(stdout);
    if (ok && arguments_value(arguments, OPTION_JSON))
        report_trend_json(stdout, &history, &view, has_clock);
    else if (ok)
        report_trend(&screen, &history, view, has_clock);
    history_release(&history);
    filter_release(&view.filter);
    return ok ? STATUS_DONE : -1;
}
