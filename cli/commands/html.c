/* mtracer html. */
#include "report/html/html.h"
#include "base/text.h"
#include "cli/args/operands.h"
#include "cli/args/source_options.h"
#include "cli/args/view_options.h"

#include <sys/stat.h>
#include <unistd.h>

enum { RUN_LIMIT = 2 }; /* that a page can compare */

/* A running process may have thinned its directory out since the chart was read. */
static bool read_looks(struct family_looks *family, const struct snapshot_series *run,
                       const char *path, struct source_needs needs) {
    struct error ignored;
    if (run->source->kind != SOURCE_FAMILY && series_is_directory(run->source))
        return looks_of_folder(family, run->source, &ignored);
    return looks_read(family, path, needs, &ignored);
}

/* A pipe has been read by now, so its page has no findings. */
static void draw_findings(struct page_part *part, const struct text_list *operands,
                          struct view view, struct source_needs needs) {
    struct stat status;
    VEC_EACH (path, *operands)
        if (text_same(*path, "-") ||
            (!stat(*path, &status) && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode)))
            return;
    struct error ignored;
    struct family_looks family = {.is_hurried = true};
    struct sheet *pair[2];
    view.may_change_moment = true;
    if (part->run_count == 1 && read_looks(&family, part->runs, operands->items[0], needs)) {
        findings_draw(&part->findings, &family);
    } else if (part->run_count == RUN_LIMIT &&
               operands_load_pair(operands, &view, pair, &ignored)) {
        findings_of_pair(&part->findings, pair);
        sheet_free(pair[0]);
        sheet_free(pair[1]);
    }
    family_looks_release(&family);
}

/* Each of the first `count` operands is a run. */
static bool read_page(struct page *page, const struct text_list *operands, size_t count,
                      struct source_needs needs, struct error *err) {
    const struct filter *filter = &page->view.filter;
    VEC_PUSH(page->parts, (struct page_part){.runs = {{.filter = filter}, {.filter = filter}},
                                             .run_count = count,
                                             .findings.filter = filter});
    struct page_part *part = page->parts.items;
    for (size_t i = 0; i < count; i++)
        if (!series_read(&part->runs[i], operands->items[i], needs, err))
            return false;
    if (count == RUN_LIMIT && !series_compare(part->runs, err))
        return false;
    draw_findings(part, operands, page->view, needs);
    page_add_processes(page);
    return true;
}

static bool write_page(const struct arguments *arguments, struct view *view, size_t count,
                       struct source_needs needs, struct error *err) {
    struct source_files files = {0};
    struct page page = {.view = *view};
    struct buffer text = {0};
    if (arguments_value(arguments, OPTION_SOURCE) || arguments_value(arguments, OPTION_SOURCE_DIR))
        page.files = &files;
    source_files_follow_owner(&files, arguments->operands.items[0]);
    bool ok = source_files_from_arguments(&files, arguments, err) &&
              read_page(&page, &arguments->operands, count, needs, err);
    if (ok) {
        html_write(&text, &page);
        ok = view_write(arguments, &text, err);
    }
    VEC_FREE(text);
    page_release(&page);
    source_files_release(&files);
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
