#include "cli/args/view_options.h"

#include "base/files.h"
#include "cli/args/gate.h"
#include "cli/args/share.h"
#include "protocol/settings.h"
#include "report/text/reports.h"

#include <string.h>
#include <unistd.h>

static bool parse_metric(struct view *view, const char *text, struct arena *scratch,
                         struct error *err) {
    static const struct {
        const char *name;
        enum figure figure;
    } nicknames[] = {{"calls", ALLOCATED_BLOCKS},
                     {"allocations", ALLOCATED_BLOCKS},
                     {"bytes", LIVE_BYTES},
                     {"blocks", LIVE_BLOCKS}};
    char *name = arena_strdup(scratch, text);
    for (char *dash; (dash = strchr(name, '-'));)
        *dash = '_';
    for (size_t i = 0; i < COUNT_OF(nicknames); i++)
        name = strcmp(name, nicknames[i].name)
                   ? name
                   : arena_strdup(scratch, figure_table[nicknames[i].figure].name);
    const char *known = "";
    for (view->metric = 0; view->metric < FIGURE_COUNT; view->metric++) {
        const char *full = figure_table[view->metric].name;
        if (text_starts(full, name) && strchr("_", full[strlen(name)]))
            return true;
        known = arena_printf(scratch, "%s%s%s", known, *known ? ", " : "", full);
    }
    return error_set(err, "--metric: \"%s\" is not one of %s", text, known);
}

static bool parse_filter(struct filter *filter, const struct arguments *arguments,
                         struct error *err) {
    static const enum option options[PATTERN_KINDS] = {OPTION_FOCUS, OPTION_IGNORE,
                                                       OPTION_SUPPRESSIONS, OPTION_ALLOC_FN};
    for (enum pattern_kind kind = 0; kind < PATTERN_KINDS; kind++)
        VEC_EACH (value, arguments->options[options[kind]])
            if (!(kind == PATTERN_SUPPRESS ? filter_read_suppressions(filter, *value, err)
                                           : filter_add(filter, kind, *value, err)))
                return error_wrap(err, "--%s", option_table[options[kind]].name);
    return true;
}

static bool goes_with_scan(const struct view *view, const struct arguments *arguments,
                           struct error *err) {
    static const enum option others[] = {OPTION_NEW, OPTION_OLDER_THAN, OPTION_HEAP, OPTION_AT,
                                         OPTION_HISTOGRAMS};
    if (!grouping_needs_scan(view->grouping))
        return true;
    const char *by = arguments_value(arguments, OPTION_BY);
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (arguments_value(arguments, others[i]))
            return error_set(err, "--by %s cannot go with --%s", by, option_table[others[i]].name);
    return view->metric <= LIVE_BLOCKS ||
           error_set(err, "--by %s goes only with live bytes and blocks", by);
}

bool view_from_arguments(struct view *view, const struct arguments *arguments, struct error *err) {
    *view = (struct view){.simplifies = !arguments_value(arguments, OPTION_FULL) &&
                                        !arguments_value(arguments, OPTION_JSON)};
    view->has_histograms =
        arguments_value(arguments, OPTION_HISTOGRAMS) || arguments_value(arguments, OPTION_JSON);
    view->layout = arguments_value(arguments, OPTION_TOP_DOWN) ? LAYOUT_TOP_DOWN
                   : arguments_value(arguments, OPTION_TREE)   ? LAYOUT_TREE
                                                               : LAYOUT_RANKED;
    const char *metric = arguments_value(arguments, OPTION_METRIC),
               *threshold = arguments_value(arguments, OPTION_THRESHOLD);
    int grouping = BY_STACK;
    int64_t limit;
    if (!arguments_choice(arguments, OPTION_BY,
                          (const char *[]){"stack", "function", "file", "module", "thread",
                                           "process", "holder", "type", "size", NULL},
                          &grouping, err) ||
        !arguments_count(arguments, OPTION_DEPTH, &view->depth, err) ||
        !arguments_count(arguments, OPTION_TOP, &view->top, err) ||
        !arguments_size(arguments, OPTION_FAIL_OVER, &limit, err))
        return false;
    view->grouping = (enum grouping)grouping;
    view->is_gated = arguments_value(arguments, OPTION_FAIL_OVER);
    if (view->grouping != BY_STACK && view->grouping != BY_HOLDER && view->layout != LAYOUT_RANKED)
        return error_set(err, "--by gives a flat list, so it cannot go with --tree or --top-down");
    if (threshold && !settings_parse_size(threshold, (uint64_t *)&view->threshold) &&
        !(settings_parse_percent(threshold, &view->threshold_percent) &&
          view->threshold_percent <= 100))
        return error_set(err,
                         "--threshold: \"%s\" is not a size or a percentage, such as 64K or 0.5%%",
                         threshold);
    if (!view->top && (threshold || arguments_value(arguments, OPTION_TOP)))
        view->top = UINT32_MAX;
    return (!metric || parse_metric(view, metric, &view->filter.arena, err)) &&
           parse_filter(&view->filter, arguments, err) && goes_with_scan(view, arguments, err);
}

bool view_fits(const struct view *view, const struct sheet *sheet, struct error *err) {
    if ((view->grouping == BY_THREAD || view->grouping == BY_PROCESS) && view->metric > LIVE_BLOCKS)
        return error_set(err, "--by %s goes only with live bytes and blocks",
                         view->grouping == BY_THREAD ? "thread" : "process");
    return snapshot_has(sheet->snapshot, view->metric) ||
           error_set(err, "this source does not record %s%s", figure_table[view->metric].name,
                     sheet->members.list.count > 1 ? "; name one process's directory" : "");
}

int view_show(FILE *out, const struct view *view, const struct arguments *arguments,
              const struct sheet *sheet, struct error *err) {
    int64_t total;
    if (!view_fits(view, sheet, err))
        return -1;
    struct screen screen = screen_for(out);
    if (arguments_value(arguments, OPTION_JSON))
        total = report_json(out, sheet, view);
    else
        total = (view->layout == LAYOUT_RANKED     ? report_ranked
                 : view->layout == LAYOUT_OVERVIEW ? report_overview
                                                   : report_tree)(&screen, sheet, *view);
    return gate_judge(arguments, sheet, view->metric, total);
}

bool view_write(const struct arguments *arguments, const struct buffer *contents,
                struct error *err) {
    const char *path = arguments_value(arguments, OPTION_OUTPUT);
    uint32_t mode;
    if (!share_from_arguments(arguments, &mode, err))
        return false;
    if (path && strcmp(path, "-") != 0)
        return file_write_path(path, contents, mode, err);
    return file_write_all(STDOUT_FILENO, contents->items, contents->count) ||
           error_errno(err, "cannot write to standard output");
}

bool view_needs_scan(const struct snapshot *snapshot, struct error *err) {
    const struct message *excuse = message_find(&snapshot->notes, NOTE_NO_SCAN);
    excuse = excuse ? excuse : message_find(&snapshot->notes, NOTE_SCAN_FAILED);
    if (!excuse && !snapshot_has(snapshot, UNREACHABLE_BYTES))
        excuse = message_find(&snapshot->warnings, WARNING_CUT_CORE);
    if (excuse)
        return error_set(err, "%s", excuse->text);
    return snapshot_has(snapshot, UNREACHABLE_BYTES) ||
           error_set(
               err,
               "this snapshot holds no scan: use `mtracer leaks PID` or `mtracer run --leaks`");
}
