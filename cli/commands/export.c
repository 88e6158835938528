/* mtracer export. */
#include "report/export/export.h"
#include "base/text.h"
#include "cli/args/operands.h"
#include "cli/args/view_options.h"

#include <unistd.h>

static const struct export_format *choose_format(const struct arguments *arguments,
                                                 struct error *err) {
    enum { FORMAT_LIMIT = 15 };
    const char *names[FORMAT_LIMIT + 1] = {0}; /* it ends with NULL */
    for (size_t i = 0; export_formats[i].name; i++)
        names[i] = export_formats[i].name;
    int choice = -1;
    if (!arguments_choice(arguments, OPTION_FORMAT, names, &choice, err))
        return NULL;
    if (choice < 0) {
        error_format(err, "export needs --format: %s", option_table[OPTION_FORMAT].help);
        return NULL;
    }
    return &export_formats[choice];
}

static struct sheet *load(const struct text_list *operands, const struct export_format *format,
                          const struct view *view, struct error *err) {
    if (view->grouping != BY_STACK && !grouping_needs_scan(view->grouping)) {
        error_format(err, "--by: an export goes by holder, type or size");
        return NULL;
    }
    const char *const *words = operands->items;
    if (operands->count == 1 || (operands->count == 2 && operands_is_selector(words[0], words[1])))
        return operands_load_one(words[0], operands_optional(operands, 1), view, err);
    if (operands_as_family(operands).other_count > 1)
        return operands_load_family(operands, view, err);
    if (format->takes_difference)
        return operands_load_difference(operands, view, err);
    error_format(
        err,
        "%s cannot hold a difference, as it has no negative figures: use pprof, folded, dot or csv",
        format->name);
    return NULL;
}

static bool write_export(const struct arguments *arguments, const struct export_format *format,
                         const struct sheet *sheet, const struct view *view, struct error *err) {
    if (!sheet->snapshot->has_tree)
        return error_set(err, "%s has no snapshot with a tree to export",
                         arguments->operands.items[0]);
    if (format->is_binary && !arguments_value(arguments, OPTION_OUTPUT) && isatty(STDOUT_FILENO))
        return error_set(err, "%s is binary: give -o FILE, or redirect the output", format->name);
    struct buffer contents = {0};
    int64_t left_out = export_snapshot(&contents, format, sheet, view);
    bool ok = view_write(arguments, &contents, err);
    VEC_FREE(contents);
    if (left_out)
        complain("the filters left out %s %s", text_count(left_out, false).text,
                 figure_table[view->metric].name);
    VEC_EACH (warning, sheet->snapshot->warnings)
        complain("warning: %s", warning->text);
    return ok;
}

static int export_view(struct arguments *arguments, struct view *view, struct error *err) {
    const struct export_format *format = choose_format(arguments, err);
    if (!format)
        return STATUS_FAILED;
    struct sheet *sheet = load(&arguments->operands, format, view, err);
    if (!sheet)
        return STATUS_FAILED;
    if (!format->is_for_reading)
        view->simplifies = false;
    bool ok = view_fits(view, sheet, err) && write_export(arguments, format, sheet, view, err);
    sheet_free(sheet);
    return ok ? STATUS_DONE : STATUS_FAILED;
}

int export_main(struct arguments *arguments, struct error *err) {
    operands_choose_default_view(arguments);
    return view_run(arguments, export_view, err);
}
