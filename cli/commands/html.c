/* mtracer html. */
#include "report/html/html.h"
#include "cli/args/operands.h"
#include "cli/args/view_options.h"

#include <unistd.h>

enum { RUN_LIMIT = 2 }; /* that a page can compare */

/* Each of the first `count` operands is a run. */
static bool write_page(const struct arguments *arguments, struct view *view, size_t count,
                       struct source_needs needs, struct error *err) {
    struct snapshot_series runs[RUN_LIMIT] = {{.filter = &view->filter}, {.filter = &view->filter}};
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++)
        ok = series_read(&runs[i], arguments->operands.items[i], needs, err);
    if (ok && count == RUN_LIMIT)
        ok = series_compare(runs, err);
    if (ok) {
        struct buffer page = {0};
        html_write(&page, runs, count, *view, false);
        ok = view_write(arguments, &page, err);
        VEC_FREE(page);
    }
    for (size_t i = 0; i < count; i++)
        series_release(&runs[i]);
    return ok;
}

static int write_html(struct arguments *arguments, struct view *view, struct error *err) {
    size_t run_count = arguments->operands.count;
    struct source_needs needs = {0};
    if (run_count > RUN_LIMIT) { /* then they are the members of one family */
        run_count = 1;
        needs = operands_as_family(&arguments->operands);
        if (!needs.other_count) {
            error_format(err, "html takes one or two sources, or more processes' directories");
            return STATUS_FAILED;
        }
    }
    if (!arguments_value(arguments, OPTION_OUTPUT) && isatty(STDOUT_FILENO)) {
        error_format(err, "html needs -o FILE, or its output redirected");
        return STATUS_FAILED;
    }
    if (!write_page(arguments, view, run_count, needs, err))
        return STATUS_FAILED;
    return STATUS_DONE;
}

int html_main(struct arguments *arguments, struct error *err) {
    return view_run(arguments, write_html, err);
}
