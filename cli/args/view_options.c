#include "cli/args/view_options.h"

#include "base/files.h"
#include "cli/args/gate.h"
#include "cli/args/share.h"
#include "protocol/settings.h"
#include "report/text/reports.h"

#include <string.h>
#include <unistd.h>

/* "live" and "live_bytes" begin "live_bytes", but "li" does not. */
static bool begins_with_words(const char *name, const char *words) {
    if (!text_starts(name, words))
        return false;
    char next = name[strlen(words)];
    return !next || next == '_';
}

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
    for (char *at = name; *at; at++)
        if (*at == '-')
            *at = '_';
    for (size_t i = 0; i < COUNT_OF(nicknames); i++)
        if (!strcmp(name, nicknames[i].name))
            name = arena_strdup(scratch, figure_table[nicknames[i].figure].name);
    const char *known = "";
    for (view->metric = 0; view->metric < FIGURE_COUNT; view->metric++) {
        const char *full = figure_table[view->metric].name;
        if (begins_with_words(full, name))
            return true;
        known = arena_printf(scratch, "%s%s%s", known, *known ? ", " : "", full);
    }
    return error_set(err, "--metric: \"%s\" is not one of %s", text, known);
}

static bool add_patterns(struct filter *filter, enum pattern_kind kind, const char *value,
                         struct error *err) {
    if (kind == PATTERN_SUPPRESS)
        return filter_read_suppressions(filter, value, err);
    return filter_add(filter, kind, value, err);
}

static bool parse_filter(struct filter *filter, const struct arguments *arguments,
                         struct error *err) {
    static const enum option options[PATTERN_KINDS] = {
        [PATTERN_FOCUS] = OPTION_FOCUS,
        [PATTERN_IGNORE] = OPTION_IGNORE,
        [PATTERN_SUPPRESS] = OPTION_SUPPRESSIONS,
        [PATTERN_ALLOCATOR] = OPTION_ALLOC_FN,
    };
    for (enum pattern_kind kind = 0; kind < PATTERN_KINDS; kind++)
        VEC_EACH (value, arguments->options[options[kind]])
            if (!add_patterns(filter, kind, *value, err))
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
    if (view->metric > LIVE_BLOCKS)
        return error_set(err, "--by %s goes only with live bytes and blocks", by);
    return true;
}

static void choose_layout(struct view *view, const struct arguments *arguments) {
    if (arguments_value(arguments, OPTION_TOP_DOWN))
        view->layout = LAYOUT_TOP_DOWN;
    else if (arguments_value(arguments, OPTION_TREE))
        view->layout = LAYOUT_TREE;
    else
        view->layout = LAYOUT_RANKED;
}

static bool parse_grouping(struct view *view, const struct arguments *arguments,
                           struct error *err) {
    /* In the order of enum grouping. */
    static const char *const names[] = {"stack",   "function", "file", "module", "thread",
                                        "process", "holder",   "type", "size",   NULL};
    int grouping = BY_STACK;
    if (!arguments_choice(arguments, OPTION_BY, names, &grouping, err))
        return false;
    view->grouping = (enum grouping)grouping;
    return true;
}

static bool parse_threshold(struct view *view, const char *text, struct error *err) {
    if (settings_parse_size(text, (uint64_t *)&view->threshold))
        return true;
    if (settings_parse_percent(text, &view->threshold_percent) && view->threshold_percent <= 100)
        return true;
    return error_set(err, "--threshold: \"%s\" is not a size or a percentage, such as 64K or 0.5%%",
                     text);
}

bool view_from_arguments(struct view *view, const struct arguments *arguments, struct error *err) {
    *view = (struct view){.simplifies = !arguments_value(arguments, OPTION_FULL) &&
                                        !arguments_value(arguments, OPTION_JSON)};
    view->has_histograms =
        arguments_value(arguments, OPTION_HISTOGRAMS) || arguments_value(arguments, OPTION_JSON);
    choose_layout(view, arguments);
    int64_t limit; /* only checked here; gate_limit reads it */
    if (!parse_grouping(view, arguments, err) ||
        !arguments_count(arguments, OPTION_DEPTH, &view->depth, err) ||
        !arguments_count(arguments, OPTION_TOP, &view->top, err) ||
        !arguments_size(arguments, OPTION_FAIL_OVER, &limit, err))
        return false;
    view->is_gated = arguments_value(arguments, OPTION_FAIL_OVER);
    if (view->grouping != BY_STACK && view->grouping != BY_HOLDER && view->layout != LAYOUT_RANKED)
        return error_set(err, "--by gives a flat list, so it cannot go with --tree or --top-down");
    const char *threshold = arguments_value(arguments, OPTION_THRESHOLD);
    if (threshold && !parse_threshold(view, threshold, err))
        return false;
    if (!view->top && (threshold || arguments_value(arguments, OPTION_TOP)))
        view->top = UINT32_MAX;
    const char *metric = arguments_value(arguments, OPTION_METRIC);
    if (metric && !parse_metric(view, metric, &view->filter.arena, err))
        return false;
    if (!parse_filter(&view->filter, arguments, err))
        return false;
    view->may_change_metric = !metric && !grouping_needs_scan(view->grouping) &&
                              !arguments_value(arguments, OPTION_JSON) &&
                              !arguments_value(arguments, OPTION_FOCUS) &&
                              !arguments_value(arguments, OPTION_HISTOGRAMS);
    return goes_with_scan(view, arguments, err);
}

int view_run(struct arguments *arguments,
             int (*work)(struct arguments *arguments, struct view *view, struct error *err),
             struct error *err) {
    struct view view;
    int status = STATUS_FAILED;
    if (view_from_arguments(&view, arguments, err))
        status = work(arguments, &view, err);
    filter_release(&view.filter);
    return status;
}

bool view_fits(const struct view *view, const struct sheet *sheet, struct error *err) {
    if (view->grouping == BY_THREAD && view->metric > LIVE_BLOCKS)
        return error_set(err, "--by thread goes only with live bytes and blocks");
    if (view->grouping == BY_PROCESS && !member_shares_have(view->metric))
        return error_set(err, "--by process goes only with live bytes and blocks, and with mapped, "
                              "resident, private and copied bytes");
    if (snapshot_has(sheet->snapshot, view->metric))
        return true;
    return error_set(err, "this source does not record %s%s", figure_table[view->metric].name,
                     sheet->members.list.count > 1 ? "; name one process's directory" : "");
}

/* Returns the total of the view's metric. */
static int64_t print_report(FILE *out, const struct view *view, const struct arguments *arguments,
                            const struct sheet *sheet) {
    struct screen screen = screen_for(out);
    if (arguments_value(arguments, OPTION_JSON))
        return report_json(out, sheet, view);
    if (view->layout == LAYOUT_RANKED)
        return report_ranked(&screen, sheet, *view);
    if (view->layout == LAYOUT_OVERVIEW)
        return report_overview(&screen, sheet, *view);
    return report_tree(&screen, sheet, *view);
}

int view_show(FILE *out, const struct view *view, const struct arguments *arguments,
              const struct sheet *sheet, struct error *err) {
    if (!view_fits(view, sheet, err))
        return STATUS_FAILED;
    int64_t total = print_report(out, view, arguments, sheet);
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
    if (!file_write_all(STDOUT_FILENO, contents->items, contents->count))
        return error_errno(err, "cannot write to standard output");
    return true;
}

bool view_needs_scan(const struct snapshot *snapshot, struct error *err) {
    const struct message *excuse = message_find(&snapshot->notes, NOTE_NO_SCAN);
    if (!excuse)
        excuse = message_find(&snapshot->notes, NOTE_SCAN_FAILED);
    if (!excuse && !snapshot_has(snapshot, UNREACHABLE_BYTES))
        excuse = message_find(&snapshot->warnings, WARNING_CUT_CORE);
    if (excuse)
        return error_set(err, "%s", excuse->text);
    if (snapshot_has(snapshot, UNREACHABLE_BYTES))
        return true;
    return error_set(
        err, "this snapshot holds no scan: use `mtracer leaks PID` or `mtracer run --leaks`");
}
