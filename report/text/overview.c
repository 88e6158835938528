/* What `inspect` shows: RSS, malloc's use of it, and the first rows by holder, type and size. */
#include "report/analysis/memory.h"
#include "report/text/reports.h"
#include "report/text/terminal.h"

enum { MOST_ROWS = 8, FEWEST_ROWS = 2, FOOT_LINES = 2 /* beside the notes */ };

static size_t say_lost_total(const struct screen *screen, const struct sheet *sheet) {
    const struct snapshot *snapshot = sheet->snapshot;
    if (!snapshot->totals[UNREACHABLE_BLOCKS])
        return terminal_say_none_lost(screen, snapshot->warnings.count > 0);
    struct arena arena = {0};
    size_t lines =
        terminal_say(screen, INK_BOLD, "unreachable %s",
                     terminal_amount(&arena, sheet, UNREACHABLE_BYTES, snapshot->totals));
    arena_release(&arena);
    return lines;
}

static size_t put_lost(const struct screen *screen, const struct sheet *sheet, struct view view,
                       size_t top) {
    const struct snapshot *snapshot = sheet->snapshot;
    if (!snapshot_has(snapshot, UNREACHABLE_BYTES) || !snapshot->totals[LIVE_BLOCKS])
        return 0;
    bool head_has_total = terminal_is_of_leaks(view.metric);
    view.metric = LIVE_BYTES;
    view.held = ONLY_LOST;
    if (head_has_total)
        return report_rows(screen, sheet, view, top, "lost");
    size_t lines = say_lost_total(screen, sheet);
    return lines + report_rows(screen, sheet, view, top, NULL);
}

/* The first table has up to `top` rows, and the others about half as many. Returns the lines taken.
 */
static size_t put_tables(const struct screen *screen, const struct sheet *sheet,
                         const struct view *asked, size_t top) {
    bool leads_with_lost = terminal_is_of_leaks(asked->metric);
    size_t few = (top + 1) / 2;
    size_t lines = 0;
    struct view view = *asked;
    if (leads_with_lost) {
        lines += put_lost(screen, sheet, *asked, top);
        view.metric = LIVE_BYTES;
    }
    /* What is outside the heap comes first if it is the more. */
    struct balance balance = balance_of(sheet->snapshot);
    bool leads_with_outside = balance_outside_heap(&balance) - balance.by_kind[MEMORY_LIBRARIES] >
                              balance.by_kind[MEMORY_HEAP];
    if (leads_with_outside)
        lines += report_outside_heap(screen, sheet, view, few + 1);
    view.held = ONLY_HELD;
    lines += report_rows(screen, sheet, view, leads_with_lost ? few : top, "held by");
    view.held = HELD_OR_LOST;
    view.grouping = BY_TYPE;
    lines += report_rows(screen, sheet, view, few + 1, "type");
    view.grouping = BY_SIZE;
    lines += report_rows(screen, sheet, view, few, "size");
    if (!leads_with_outside)
        lines += report_outside_heap(screen, sheet, view, few);
    if (!leads_with_lost)
        lines += put_lost(screen, sheet, *asked, few);
    return lines;
}

/* The `top` with which the tables fit on the screen beside `other_lines`. */
static size_t rows_that_fit(const struct screen *screen, const struct sheet *sheet,
                            const struct view *view, size_t other_lines) {
    if (!screen->rows)
        return MOST_ROWS;
    const struct screen dry = {.columns = screen->columns};
    for (size_t top = MOST_ROWS; top > FEWEST_ROWS; top--)
        if (other_lines + put_tables(&dry, sheet, view, top) <= screen->rows)
            return top;
    return FEWEST_ROWS;
}

static size_t put_head(const struct screen *screen, const struct sheet *sheet,
                       const struct view *view) {
    struct arena arena = {0};
    size_t lines = terminal_head(screen, sheet, view);
    const char *const texts[] = {memory_sum(&arena, sheet),
                                 memory_of_malloc(&arena, sheet->snapshot)};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        if (texts[i])
            lines += terminal_say(screen, INK_PLAIN, "%s", texts[i]);
    arena_release(&arena);
    return lines;
}

int64_t report_overview(const struct screen *screen, const struct sheet *sheet, struct view view) {
    struct view of_all = view;
    of_all.grouping = terminal_is_of_leaks(view.metric) ? BY_STACK : BY_HOLDER;
    struct view_result viewed = view_apply(sheet, &of_all, true);
    const struct screen dry = {.columns = screen->columns};
    size_t other_lines = put_head(screen, sheet, &view);
    other_lines += terminal_notes(&dry, &viewed, &view) + FOOT_LINES;
    size_t top = view.top;
    if (!top)
        top = rows_that_fit(screen, sheet, &view, other_lines);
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
