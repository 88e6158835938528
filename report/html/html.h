/* html.h: one page that needs nothing else to be read. */
#pragma once
#include "report/findings/source_files.h"
#include "report/html/series.h"

/* What a page shows at one time: a run, or two that are compared. */
struct page_part {
    struct snapshot_series runs[2];
    size_t run_count;
    struct findings findings; /* may be empty */
    int64_t pid;              /* of a family's process; else 0 */
};

struct page {
    /* The first is what it opens on. The others are a family's processes, which it leads to. */
    VEC(struct page_part) parts;
    struct view view;
    struct source_files *files; /* NULL unless source is to go into it */
    bool is_served, has_ended;
};

void html_write(struct buffer *out, const struct page *page);
/* Adds a part for each of the first part's processes, as far as a page has room. */
void page_add_processes(struct page *page);
void page_release(struct page *page);
