/* The commands that show snapshots: list, print and diff. */
#include "cli/operands.h"
#include "cli/view_options.h"
#include "report/compare.h"
#include "report/reports.h"

int list_main(struct arguments *arguments, struct error *err) {
    struct source *source = source_open(arguments->operands.items[0], &(struct wish){0}, err);
    if (!source)
        return -1;
    if (arguments_value(arguments, OPTION_JSON)) {
        report_list_json(stdout, source);
    } else {
        struct snapshot *latest = source->kind == SOURCE_STREAM
                                      ? NULL
                                      : source_load(source, source_select(source, NULL, err), err);
        struct screen screen = screen_for(stdout);
        report_list(&screen, source, latest);
        snapshot_free(latest);
    }
    bool has_damage = source->kind == SOURCE_DIRECTORY && source->common->caveats.count;
    if (has_damage)
        error_format(err, "%s", source->common->caveats.items[0]);
    source_close(source);
    return has_damage ? -1 : STATUS_DONE;
}

static struct snapshot *load_for_print(const struct arguments *arguments, struct error *err) {
    const struct text_list *operands = &arguments->operands;
    return operands_load_one(operands->items[0], operands->count > 1 ? operands->items[1] : NULL,
                             err);
}

static struct snapshot *load_for_diff(const struct arguments *arguments, struct error *err) {
    struct snapshot *pair[2];
    if (!operands_load_pair(&arguments->operands, pair, err))
        return NULL;
    struct snapshot *difference = compare_snapshots(pair[0], pair[1], NULL);
    snapshot_free(pair[0]);
    snapshot_free(pair[1]);
    return difference;
}

static int show(const struct arguments *arguments,
                struct snapshot *(*load)(const struct arguments *, struct error *),
                struct error *err) {
    struct view view;
    struct snapshot *snapshot =
        view_from_arguments(&view, arguments, err) ? load(arguments, err) : NULL;
    int status = snapshot ? view_show(stdout, &view, arguments, snapshot, err) : -1;
    snapshot_free(snapshot);
    filter_release(&view.filter);
    return status;
}

int print_main(struct arguments *arguments, struct error *err) {
    return show(arguments, load_for_print, err);
}

int diff_main(struct arguments *arguments, struct error *err) {
    return show(arguments, load_for_diff, err);
}
