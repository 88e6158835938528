/* mtracer html. */
#include "report/html/html.h"
#include "cli/args/operands.h"
#include "cli/args/view_options.h"

#include <unistd.h>

int html_main(struct arguments *arguments, struct error *err) {
    struct view view;
    struct snapshot_series runs[2] = {{.filter = &view.filter}, {.filter = &view.filter}};
    bool is_family = arguments->operands.count > 2;
    size_t count = is_family ? 1 : arguments->operands.count;
    struct source_needs needs =
        is_family ? operands_as_family(&arguments->operands) : (struct source_needs){0};
    bool ok = view_from_arguments(&view, arguments, err) &&
              (!is_family || needs.other_count ||
               error_set(err, "html takes one or two sources, or more processes' directories")) &&
              (arguments_value(arguments, OPTION_OUTPUT) || !isatty(STDOUT_FILENO) ||
               error_set(err, "html needs -o FILE, or its output redirected"));
    for (size_t i = 0; ok && i < count; i++)
        ok = series_read(&runs[i], arguments->operands.items[i], needs, err);
    struct buffer page = {0};
    if (ok)
        html_write(&page, runs, count, view, false);
    ok = ok && view_write(arguments, &page, err);
    VEC_FREE(page);
    for (size_t i = 0; i < count; i++)
        series_release(&runs[i]);
    filter_release(&view.filter);
    return ok ? STATUS_DONE : -1;
}
