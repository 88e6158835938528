/* mtracer export. */
#include "report/export/export.h"
#include "base/text.h"
#include "cli/args/operands.h"
#include "cli/args/view_options.h"

#include <unistd.h>

static const struct export_format *choose_format(const struct arguments *arguments,
                                                 struct error *err) {
    const char *names[16] = {0};
    for (size_t i = 0; export_formats[i].name; i++)
        names[i] = export_formats[i].name;
    int choice = -1;
    if (!arguments_choice(arguments, OPTION_FORMAT, names, &choice, err))
        return NULL;
    if (choice < 0)
        error_format(err, "export needs --format: %s", option_table[OPTION_FORMAT].help);
    return choice < 0 ? NULL : &export_formats[choice];
}

static struct sheet *load(const struct text_list *operands, const struct export_format *format,
                          const struct view *view, struct error *err) {
    if (view->grouping != BY_STACK && !grouping_needs_scan(view->grouping)) {
        error_format(err, "--by: an export goes by holder, type or size");
        return NULL;
    }
    const char *const *words = operands->items;
    if (operands->count == 1 || (operands->count == 2 && operands_is_selector(words[0], words[1])))
        return operands_load_one(words[0], operands->count == 2 ? words[1] : NULL, view, err);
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

int export_main(struct arguments *arguments, struct error *err) {
    struct view view;
    operands_choose_default_view(arguments);
    const struct export_format *format =
        view_from_arguments(&view, arguments, err) ? choose_format(arguments, err) : NULL;
    struct sheet *sheet = format ? load(&arguments->operands, format, &view, err) : NULL;
    view.simplifies &= format && format->is_for_reading;
    bool ok =
        sheet && view_fits(&view, sheet, err) && write_export(arguments, format, sheet, &view, err);
    sheet_free(sheet);
    filter_release(&view.filter);
    return ok ? STATUS_DONE : -1;
}
