/* fuzz.h: what the libFuzzer targets share. Whatever a parser accepts goes through every report. */
#pragma once
#include "base/files.h"
#include "report/analysis/compare.h"
#include "report/export/export.h"
#include "report/html/html.h"
#include "report/text/reports.h"

#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A path that holds `prefix` and then the data, until the next call. */
static inline const char *as_file(const char *prefix, const void *data, size_t size) {
    static char path[32];
    static int fd = -1;
    close(fd);
    fd = memfd_create("input", 0);
    dprintf(fd, "%s", prefix);
    file_write_all(fd, data, size);
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    return path;
}

static inline const struct screen *nowhere(void) {
    static struct screen screen = {.columns = 80, .rows = 24};
    screen.out = screen.out ? screen.out : fopen("/dev/null", "w");
    return &screen;
}

static inline void use_sheet(const struct sheet *sheet) {
    report_ranked(nowhere(), sheet, (struct view){.simplifies = true});
    report_tree(nowhere(), sheet, (struct view){.layout = LAYOUT_TREE});
    report_json(nowhere()->out, sheet, &(struct view){0});
    struct buffer out = {0};
    for (const struct export_format *format = export_formats; format->name; format++)
        if (format->takes_difference || !sheet->difference)
            export_snapshot(&out, format, sheet, &(struct view){0});
    VEC_FREE(out);
}

static inline void use_as_page(const char *path, size_t copies) {
    struct error err;
    static const struct filter none;
    struct page page = {.view = {.simplifies = true}};
    VEC_PUSH(page.parts, (struct page_part){.runs = {{&none}, {&none}}, .run_count = copies});
    struct snapshot_series *runs = page.parts.items[0].runs;
    struct buffer out = {0};
    const struct source_needs alone = {0};
    if (series_read(&runs[0], path, alone, &err) &&
        (copies < 2 || series_read(&runs[1], path, alone, &err)))
        html_write(&out, &page);
    VEC_FREE(out);
    page_release(&page);
}

static inline void use_file(const char *path) {
    struct error err;
    struct source *source =
        source_open(path, &(struct source_needs){.selectors = {"peak"}, .last_count = 2}, &err);
    if (!source)
        return;
    report_list(nowhere(), source, NULL);
    const struct source_entry *pair[2];
    struct sheet *last = sheet_load(source, source_select(source, NULL, &err), &err);
    use_sheet(last);
    use_as_page(path, 1 + last->snapshot->frames.count % 2);
    if (source_select_pair(source, pair, &err)) {
        struct sheet *first = sheet_load(source, pair[0], &err);
        first->snapshot->facts[FACT_RUN_ID] +=
            (int64_t)(first->snapshot->frames.count % 2); /* so names get matched too */
        struct sheet *difference = compare_sheets(first, last, NULL);
        use_sheet(difference);
        sheet_free(first);
        sheet_free(difference);
    }
    sheet_free(last);
    source_close(source);
}
