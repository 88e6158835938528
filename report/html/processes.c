/* The parts of a family's page that are its single processes. */
#include "report/html/html.h"

enum { MOST_PROCESSES = 24, SNAPSHOTS_OF_EACH = 2 };

static bool has_finding(const struct findings *findings, int64_t pid) {
    VEC_EACH (finding, findings->list)
        if (finding->pid == pid && !finding->is_aside)
            return true;
    return false;
}

static void add_process(struct page *page, const struct member *member) {
    struct page_part part = {.run_count = 1, .pid = member->pid};
    part.runs[0] =
        (struct snapshot_series){.filter = &page->view.filter, .limit = SNAPSHOTS_OF_EACH};
    if (series_read(part.runs, member->directory, (struct source_needs){0}, &(struct error){0}))
        VEC_PUSH(page->parts, part);
    else
        series_release(part.runs);
}

/* Those that a finding names come first, and then those that still run. */
void page_add_processes(struct page *page) {
    struct source *source = page->parts.items->runs->source;
    struct error ignored;
    struct sheet *sum = NULL;
    if (page->parts.items->run_count == 1 && source->kind == SOURCE_FAMILY)
        sum = sheet_load(source, source_select(source, NULL, &ignored), &ignored);
    for (int turn = 0; sum && turn < 3; turn++) {
        VEC_EACH (member, sum->members.list) {
            int own_turn =
                has_finding(&page->parts.items->findings, member->pid) ? 0 : 1 + member->has_ended;
            if (own_turn == turn && !member->is_aside && page->parts.count <= MOST_PROCESSES)
                add_process(page, member);
        }
    }
    sheet_free(sum);
}

void page_release(struct page *page) {
    VEC_EACH (part, page->parts) {
        for (size_t i = 0; i < COUNT_OF(part->runs); i++)
            series_release(&part->runs[i]);
        findings_release(&part->findings);
    }
    VEC_FREE(page->parts);
}
