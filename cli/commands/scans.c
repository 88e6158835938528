/* The commands that make a scan, or show a saved one: leaks, holders and inspect. */
#include "cli/args/operands.h"
#include "cli/args/search_options.h"
#include "cli/args/share.h"
#include "cli/args/view_options.h"
#include "cli/inspect_client.h"
#include "cli/scan_client.h"
#include "remote/core.h"
#include "sources/source.h"

#include <string.h>

enum question { ASKS_FOR_LEAKS, ASKS_FOR_HOLDERS, ASKS_FOR_ALL };

static bool scan_traced(struct arguments *arguments, struct traced traced, struct reply *reply,
                        struct error *err) {
    struct debug_search search;
    bool ok =
        search_from_arguments(&search, arguments, err) &&
        scan_client_ask(traced, arguments_value(arguments, OPTION_LABEL), &search, reply, err);
    search_release(&search);
    return ok;
}

/* Where a traced process cannot be scanned, `inspect` still says what it can from outside. The path
 * is NULL after a failure. */
static struct place scan_process(struct arguments *arguments, enum question question,
                                 struct error *err) {
    struct traced traced;
    struct reply reply;
    if (client_find(arguments->operands.items[0], &traced, err)) {
        if (scan_traced(arguments, traced, &reply, err))
            return (struct place){arena_strdup(&arguments->arena, reply.told.text), reply.pin};
        if (question != ASKS_FOR_ALL)
            return (struct place){0};
        complain("%s; it is read as if it were not traced", err->text);
    } else if (err->kind == ERROR_OUT_OF_REACH) {
        complain("%s; it is read as if it were not traced", err->text);
    } else if (err->kind != ERROR_NOT_TRACED) {
        return (struct place){0};
    }
    return inspect_client_process(arguments, traced.pid, err);
}

/* The source that has the scan: the first operand, unless a new one is made. */
static struct place find_scan(struct arguments *arguments, enum question question,
                              struct error *err) {
    const char *first = arguments->operands.items[0];
    bool is_pid = !first[strspn(first, "0123456789")];
    if (arguments->operands.count > 1 || (!is_pid && !core_may_be(first)))
        return (struct place){first};
    uint32_t mode;
    if (!share_from_arguments(arguments, &mode, err))
        return (struct place){0};
    struct place saved = is_pid ? scan_process(arguments, question, err)
                                : inspect_client_core(arguments, first, err);
    return saved.path && share_saved(saved, mode, err) ? saved : (struct place){0};
}

static bool fit_view(struct view *view, const struct arguments *arguments, enum question question,
                     struct error *err) {
    const char *by = arguments_value(arguments, OPTION_BY);
    if (question != ASKS_FOR_LEAKS) {
        view->grouping = by ? view->grouping : BY_HOLDER;
        return grouping_needs_scan(view->grouping) ||
               error_set(err,
                         "--by: %s goes by holder, type or size; `mtracer print` has the others",
                         question == ASKS_FOR_ALL ? "inspect" : "holders");
    }
    view->metric = UNREACHABLE_BYTES;
    return view->grouping < BY_THREAD ||
           error_set(err, "--by %s goes only with live bytes and blocks%s", by,
                     !grouping_needs_scan(view->grouping)
                         ? ""
                         : "; `mtracer holders` shows lost blocks too");
}

static int show_scan(struct arguments *arguments, enum question question, struct error *err) {
    struct view view;
    const struct text_list *operands = &arguments->operands;
    struct place place = {0};
    if (view_from_arguments(&view, arguments, err) && fit_view(&view, arguments, question, err))
        place = find_scan(arguments, question, err);
    const char *path = place.path;
    if (path && !arguments_value(arguments, OPTION_BY) && view.layout == LAYOUT_RANKED &&
        (question == ASKS_FOR_ALL || source_is_inspection(path))) {
        view.layout = LAYOUT_OVERVIEW;
        view.grouping = BY_HOLDER;
    }
    struct snapshot *snapshot =
        path ? operands_load_at(place, operands->count > 1 ? operands->items[1] : NULL, &view, err)
             : NULL;
    if (snapshot && path != operands->items[0])
        snapshot_add_message(snapshot, NOTE_OTHER, "saved as %s", path);
    int status = snapshot && (question != ASKS_FOR_LEAKS || view_needs_scan(snapshot, err))
                     ? view_show(stdout, &view, arguments, snapshot, err)
                     : -1;
    snapshot_free(snapshot);
    filter_release(&view.filter);
    return status;
}

int leaks_main(struct arguments *arguments, struct error *err) {
    return show_scan(arguments, ASKS_FOR_LEAKS, err);
}

int holders_main(struct arguments *arguments, struct error *err) {
    return show_scan(arguments, ASKS_FOR_HOLDERS, err);
}

int inspect_main(struct arguments *arguments, struct error *err) {
    return show_scan(arguments, ASKS_FOR_ALL, err);
}
