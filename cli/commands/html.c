/* mtracer html. */
#include "report/html/html.h"
#include "base/files.h"
#include "base/side_job.h"
#include "base/text.h"
#include "cli/args/operands.h"
#include "cli/args/source_options.h"
#include "cli/args/view_options.h"

#include <sys/stat.h>
#include <unistd.h>

enum { RUN_LIMIT = 2 }; /* that a page can compare */

/* What the findings of a page are drawn from. */
struct drawing {
    struct page_part *part;
    const struct text_list *operands;
    struct source_needs needs;
    struct view view;
};

static bool is_of_family(const struct drawing *drawing) {
    const char *path = drawing->operands->items[0];
    char only[PATH_MAX];
    if (drawing->part->run_count != 1 || !file_is_folder(path))
        return false;
    return drawing->needs.other_count || !source_of_one_process(path, only, &(struct error){0});
}

/* It opens the source again, and so shares nothing with the reading of the chart. */
static void draw_from_path(void *context) {
    struct drawing *drawing = context;
    struct family_looks family = {.is_hurried = true};
    if (looks_read(&family, drawing->operands->items[0], drawing->needs, &(struct error){0}))
        findings_draw(&drawing->part->findings, &family);
    family_looks_release(&family);
}

/* A running process may have thinned its directory out since the chart was read. */
static void draw_from_directory(struct page_part *part) {
    struct family_looks family = {.is_hurried = true};
    if (looks_of_folder(&family, part->runs->source, &(struct error){0}))
        findings_draw(&part->findings, &family);
    family_looks_release(&family);
}

static void draw_from_pair(struct drawing *drawing) {
    struct sheet *pair[2];
    drawing->view.may_change_moment = true;
    if (!operands_load_pair(drawing->operands, &drawing->view, pair, &(struct error){0}))
        return;
    findings_of_pair(&drawing->part->findings, pair);
    sheet_free(pair[0]);
    sheet_free(pair[1]);
}

/* A pipe has been read by now, so its page has no findings. */
static void draw_findings(struct drawing *drawing) {
    struct stat status;
    VEC_EACH (path, *drawing->operands)
        if (text_same(*path, "-") ||
            (!stat(*path, &status) && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode)))
            return;
    if (drawing->part->run_count == RUN_LIMIT)
        draw_from_pair(drawing);
    else if (series_is_directory(drawing->part->runs->source))
        draw_from_directory(drawing->part);
    else
        draw_from_path(drawing);
}

/* Each of the first `count` operands is a run. */
static bool read_page(struct page *page, const struct text_list *operands, size_t count,
                      struct source_needs needs, struct error *err) {
    const struct filter *filter = &page->view.filter;
    VEC_PUSH(page->parts, (struct page_part){.runs = {{.filter = filter}, {.filter = filter}},
                                             .run_count = count,
                                             .findings.filter = filter});
    struct page_part *part = page->parts.items;
    struct drawing drawing = {part, operands, needs, page->view};
    struct side_job job = {0};
    bool is_family = is_of_family(&drawing);
    if (is_family)
        side_job_start(&job, draw_from_path, &drawing);
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++)
        ok = series_read(&part->runs[i], operands->items[i], needs, err);
    side_job_finish(&job);
    if (!ok || (count == RUN_LIMIT && !series_compare(part->runs, err)))
        return false;
    if (!is_family)
        draw_findings(&drawing);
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
