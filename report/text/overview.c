/* What `inspect` shows: RSS, malloc's use of it, and the first rows by holder, type and size. */
#include "report/analysis/memory.h"
#include "report/text/reports.h"
#include "report/text/terminal.h"

enum { MOST_ROWS = 8, FEWEST_ROWS = 2 };

static size_t put_lost(const struct screen *screen, const struct sheet *sheet, struct view view,
                       size_t top) {
    const struct snapshot *snapshot = sheet->snapshot;
    if (!snapshot_has(snapshot, UNREACHABLE_BYTES) || !snapshot->totals[LIVE_BLOCKS])
        return 0;
    struct arena arena = {0};
    size_t lines =
        terminal_is_of_leaks(view.metric) ? 0 /* the head has said it */
        : snapshot->totals[UNREACHABLE_BLOCKS]
            ? terminal_say(screen, INK_BOLD, "unreachable %s",
                           terminal_amount(&arena, sheet, UNREACHABLE_BYTES, snapshot->totals))
            : terminal_say(screen, INK_PLAIN, "every block %scan be reached",
                           snapshot->warnings.count ? "that could be read " : "");
    arena_release(&arena);
    enum figure asked = view.metric;
    view.metric = LIVE_BYTES;
    view.held = ONLY_LOST;
    return lines +
           report_rows(screen, sheet, view, top, terminal_is_of_leaks(asked) ? "lost" : NULL);
}

static size_t put_tables(const struct screen *screen, const struct sheet *sheet,
                         const struct view *asked, size_t top) {
    bool leads_with_lost = terminal_is_of_leaks(asked->metric);
    size_t few = (top + 1) / 2, lines = leads_with_lost ? put_lost(screen, sheet, *asked, top) : 0;
    struct view view = *asked;
    view.metric = leads_with_lost ? LIVE_BYTES : asked->metric;
    view.held = ONLY_HELD;
    lines += report_rows(screen, sheet, view, leads_with_lost ? few : top, "held by");
    view.held = HELD_OR_LOST;
    view.grouping = BY_TYPE;
    lines += report_rows(screen, sheet, view, few + 1, "type");
    view.grouping = BY_SIZE;
    lines += report_rows(screen, sheet, view, few, "size");
    return lines + (leads_with_lost ? 0 : put_lost(screen, sheet, *asked, few));
}

static size_t put_head(const struct screen *screen, const struct sheet *sheet,
                       const struct view *view) {
    struct arena arena = {0};
    size_t lines = terminal_head(screen, sheet, view);
    const char *const texts[] = {memory_sum(&arena, sheet),
                                 memory_of_malloc(&arena, sheet->snapshot)};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        lines += texts[i] ? terminal_say(screen, INK_PLAIN, "%s", texts[i]) : 0;
    arena_release(&arena);
    return lines;
}

int64_t report_overview(const struct screen *screen, const struct sheet *sheet, struct view view) {
    struct view of_all = view;
    of_all.grouping = terminal_is_of_leaks(view.metric) ? BY_STACK : BY_HOLDER;
    struct view_result viewed = view_apply(sheet, &of_all, true);
    const struct screen dry = {.columns = screen->columns};
    size_t top = view.top ? view.top : MOST_ROWS,
           other_lines = put_head(screen, sheet, &view) + terminal_notes(&dry, &viewed, &view) + 2;
    while (!view.top && screen->rows && top > FEWEST_ROWS &&
           other_lines + put_tables(&dry, sheet, &view, top) > screen->rows)
        top--;
    put_tables(screen, sheet, &view, top);
    terminal_hidden(screen, &viewed, &view, "row");
    terminal_notes(screen, &viewed, &view);
    if (sheet->snapshot->totals[LIVE_BLOCKS])
        terminal_say(screen, INK_FAINT,
                     "next: --by holder, type or size shows all the rows of a table");
    int64_t total = view_result_total(&viewed, view.metric);
    view_result_release(&viewed);
    return total;
}
