/* The commands that make a scan, or show a saved one: leaks, holders and inspect. */
#include "client/scans.h"
#include "base/text.h"
#include "cli/args/operands.h"
#include "cli/args/processes.h"
#include "cli/args/search_options.h"
#include "cli/args/share.h"
#include "cli/args/view_options.h"
#include "cli/commands/scans.h"
#include "client/inspections.h"
#include "formats/massif_write.h"
#include "remote/core.h"
#include "report/analysis/holder_rows.h"
#include "report/analysis/view_result.h"
#include "sources/source.h"

#include <string.h>

enum question { ASKS_FOR_LEAKS, ASKS_FOR_HOLDERS, ASKS_FOR_ALL };

static void notify(const char *text) {
    complain("%s", text);
}

/* An inspection's blocks have no frames, so their holders stand in for those. */
static void draw_inspection(struct snapshot *snapshot, struct buffer *massif) {
    struct sheet *sheet = sheet_new(snapshot, NULL);
    holder_rows_split(sheet, BY_HOLDER, &(struct error){0});
    struct sheet *drawn = view_holders_as_stacks(sheet, &(struct filter){0});
    massif_write(drawn->snapshot, massif);
    sheet_free(drawn);
    sheet_free(sheet);
}

static const char *folder_from_arguments(const struct arguments *arguments) {
    if (arguments_value(arguments, OPTION_DIR))
        return arguments_value(arguments, OPTION_DIR);
    return text_or(getenv("MTRACE_DIR"), "");
}

struct scan_request scan_request_for(struct arguments *arguments,
                                     const struct debug_search *search) {
    return (struct scan_request){.home = &arguments->arena,
                                 .label = arguments_value(arguments, OPTION_LABEL),
                                 .folder = folder_from_arguments(arguments),
                                 .search = search,
                                 .notify = notify,
                                 .draw = draw_inspection};
}

/* Scans the process `pid`; or, if that is 0, the core that the first operand names. */
static struct place make_scan(struct arguments *arguments, int pid, enum question question,
                              struct error *err) {
    struct debug_search search;
    struct scan_request request = scan_request_for(arguments, &search);
    request.takes_any_answer = question == ASKS_FOR_ALL;
    struct place saved = {0};
    if (search_from_arguments(&search, arguments, err)) {
        if (pid)
            saved = client_scan(&request, pid, err);
        else
            saved = client_inspect_core(&request, arguments->operands.items[0], err);
    }
    search_release(&search);
    return saved;
}

/* The source that has the scan: the first operand, unless a new one is made. */
static struct place find_scan(struct arguments *arguments, enum question question,
                              struct error *err) {
    const char *first = arguments->operands.items[0];
    bool is_pid = !first[strspn(first, "0123456789")];
    if (arguments->operands.count > 1 || (!is_pid && !core_may_be(first)))
        return (struct place){first};
    uint32_t mode;
    int pid = 0;
    if (!share_from_arguments(arguments, &mode, err) ||
        (is_pid && !pid_from_operand(first, &pid, err)))
        return (struct place){0};
    struct place saved = make_scan(arguments, pid, question, err);
    if (!saved.path || !share_saved(saved, mode, err))
        return (struct place){0};
    return saved;
}

static bool fit_view_to_leaks(struct view *view, const struct arguments *arguments,
                              struct error *err) {
    view->metric = UNREACHABLE_BYTES;
    if (view->grouping < BY_THREAD)
        return true;
    bool is_of_holders = grouping_needs_scan(view->grouping);
    return error_set(err, "--by %s goes only with live bytes and blocks%s",
                     arguments_value(arguments, OPTION_BY),
                     is_of_holders ? "; `mtracer holders` shows lost blocks too" : "");
}

static bool fit_view(struct view *view, const struct arguments *arguments, enum question question,
                     struct error *err) {
    if (question == ASKS_FOR_LEAKS)
        return fit_view_to_leaks(view, arguments, err);
    if (!arguments_value(arguments, OPTION_BY))
        view->grouping = BY_HOLDER;
    if (grouping_needs_scan(view->grouping))
        return true;
    return error_set(err, "--by: %s goes by holder, type or size; `mtracer print` has the others",
                     question == ASKS_FOR_ALL ? "inspect" : "holders");
}

static bool wants_overview(const struct arguments *arguments, const struct view *view,
                           enum question question, const char *path) {
    if (arguments_value(arguments, OPTION_BY) || view->layout != LAYOUT_RANKED)
        return false;
    return question == ASKS_FOR_ALL || source_is_inspection(path);
}

static int show_scan(struct arguments *arguments, struct view *view, enum question question,
                     struct error *err) {
    if (!fit_view(view, arguments, question, err))
        return STATUS_FAILED;
    struct place place = find_scan(arguments, question, err);
    if (!place.path)
        return STATUS_FAILED;
    if (wants_overview(arguments, view, question, place.path)) {
        view->layout = LAYOUT_OVERVIEW;
        view->grouping = BY_HOLDER;
    }
    const struct text_list *operands = &arguments->operands;
    struct sheet *sheet = operands_load_at(place, operands_optional(operands, 1), view, err);
    if (!sheet)
        return STATUS_FAILED;
    bool is_new = place.path != operands->items[0];
    if (is_new)
        snapshot_add_message(sheet->snapshot, NOTE_OTHER, "saved as %s", place.path);
    int status = STATUS_FAILED;
    if (question != ASKS_FOR_LEAKS || view_needs_scan(sheet->snapshot, err))
        status = view_show(stdout, view, arguments, sheet, err);
    sheet_free(sheet);
    return status;
}

static int answer(struct arguments *arguments, enum question question, struct error *err) {
    struct view view;
    int status = STATUS_FAILED;
    if (view_from_arguments(&view, arguments, err))
        status = show_scan(arguments, &view, question, err);
    filter_release(&view.filter);
    return status;
}

int leaks_main(struct arguments *arguments, struct error *err) {
    return answer(arguments, ASKS_FOR_LEAKS, err);
}

int holders_main(struct arguments *arguments, struct error *err) {
    return answer(arguments, ASKS_FOR_HOLDERS, err);
}

int inspect_main(struct arguments *arguments, struct error *err) {
    return answer(arguments, ASKS_FOR_ALL, err);
}
