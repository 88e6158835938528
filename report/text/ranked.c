/* The default view: one row for each path, largest first. */
#include "report/analysis/estimate.h"
#include "report/analysis/holder_rows.h"
#include "report/text/findings_text.h"
#include "report/text/holder_text.h"
#include "report/text/members.h"
#include "report/text/reports.h"
#include "report/text/terminal.h"
#include "snapshot/languages.h"

#include <sys/param.h>

enum {
    USUAL_TOP = 20,
    FEWEST_ROWS = 5,
    FOOT_LINES = 8,
    ASIDE_ROWS = 3,
    NOTABLE_BYTES = 1 << 20,
    BYTES_WIDTH = 10,
    BLOCKS_WIDTH = 10,
    ERROR_WIDTH = 11,
    KIND_WIDTH = 9,
    GAP_WIDTH = 2
};

/* Single pages come and go all over a process. */
#define LEAST_PERCENT_OF_PAGES 0.2

enum { MOST_FIGURES = 3 }; /* bytes, blocks, and indirectly lost bytes */

/* The columns before a row's path. */
struct columns {
    enum figure figures[MOST_FIGURES];
    int widths[MOST_FIGURES];
    size_t count;
    size_t used; /* the width of them all, with the gap before the path */
    bool has_error, has_kind;
};

static bool is_shown_with(enum figure metric, enum figure figure) {
    if (figure == metric || figure == figure_table[metric].partner)
        return true;
    return figure == INDIRECT_BYTES && terminal_is_of_leaks(metric);
}

/* A column of counts widens to keep a blank before the longest. */
static int column_width(const struct snapshot *snapshot, enum figure figure) {
    enum { LEAST_LONG_COUNT = 1000000 }; /* any lower one fits in BLOCKS_WIDTH */
    if (figure_table[figure].is_bytes)
        return BYTES_WIDTH;
    int width = BLOCKS_WIDTH;
    VEC_EACH (stack, snapshot->stacks) {
        if (llabs(stack->figures[figure]) < LEAST_LONG_COUNT)
            continue;
        int needed = (int)text_width(text_count(stack->figures[figure], true).text) + 1;
        width = MAX(width, needed);
    }
    return width;
}

static void add_column(struct columns *columns, const struct snapshot *snapshot,
                       enum figure figure) {
    int width = column_width(snapshot, figure);
    columns->figures[columns->count] = figure;
    columns->widths[columns->count++] = width;
    columns->used += (size_t)width;
}

static struct columns columns_by_pages(const struct snapshot *snapshot, const struct view *view) {
    struct columns columns = {.used = GAP_WIDTH + KIND_WIDTH, .has_kind = true};
    add_column(&columns, snapshot, view->metric);
    if (view->only_outside_heap)
        return columns;
    if (view->metric != COPIED_BYTES && llabs(snapshot->totals[COPIED_BYTES]) >= NOTABLE_BYTES)
        add_column(&columns, snapshot, COPIED_BYTES);
    add_column(&columns, snapshot, LIVE_BYTES);
    return columns;
}

static struct columns columns_for(const struct snapshot *snapshot, const struct view *view) {
    enum figure metric = view->metric;
    if (figure_is_of_pages(metric) && view->grouping != BY_PROCESS)
        return columns_by_pages(snapshot, view);
    struct columns columns = {.used = GAP_WIDTH,
                              .has_error = estimate_applies(snapshot) && metric < MAPPED_BYTES};
    if (columns.has_error)
        columns.used += ERROR_WIDTH;
    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++)
        if (is_shown_with(metric, figure) && snapshot_has(snapshot, figure))
            add_column(&columns, snapshot, figure);
    return columns;
}

/* As many rows as leave the total on the screen. */
static size_t rows_that_fit(const struct screen *screen, struct view_result *viewed,
                            const struct view *view, size_t used_columns, size_t used_lines) {
    if (!screen->rows)
        return USUAL_TOP;
    const struct screen dry = {.columns = screen->columns};
    size_t top = USUAL_TOP;
    while (top > FEWEST_ROWS) {
        struct view_result trial = *viewed; /* ranking adds to what is hidden */
        struct ranking ranking = view_result_rank(&trial, view, top, false);
        size_t lines = used_lines + FOOT_LINES;
        size_t fitting = 0;
        VEC_EACH (stack, ranking) {
            lines += holder_text_where(&dry, used_columns, viewed->sheet, *stack);
            if (lines <= screen->rows)
                fitting++;
        }
        bool all_fit = fitting == ranking.count;
        VEC_FREE(ranking);
        if (all_fit)
            break;
        top = MAX(fitting, FEWEST_ROWS);
    }
    return top;
}

static const char *column_heading(const struct columns *columns, size_t index) {
    enum figure figure = columns->figures[index];
    if (columns->has_kind)
        return figure_table[figure].title;
    if (figure == INDIRECT_BYTES && index > 0)
        return "indirect";
    return terminal_unit(figure);
}

static void put_headings(const struct screen *screen, const struct columns *columns,
                         const char *what) {
    for (size_t i = 0; i < columns->count; i++)
        terminal_put(screen, INK_FAINT, columns->widths[i], column_heading(columns, i));
    if (columns->has_error)
        terminal_put(screen, INK_FAINT, ERROR_WIDTH, "error");
    if (columns->has_kind)
        terminal_put(screen, INK_FAINT, KIND_WIDTH, "of");
    terminal_put(screen, INK_PLAIN, 0, "  ");
    terminal_end_line(screen, INK_FAINT, columns->used, what);
}

static const char *const kind_words[MEMORY_KINDS] = {
    [MEMORY_MAPPINGS] = "mapping", [MEMORY_HEAP] = "heap",         [MEMORY_SLACK] = "heap",
    [MEMORY_STACKS] = "stacks",    [MEMORY_LIBRARIES] = "library", [MEMORY_FILES] = "file",
    [MEMORY_SHARED] = "shmem",     [MEMORY_OPEN_FILES] = "shmem"};

/* Returns the lines taken. */
static size_t put_row(const struct screen *screen, const struct sheet *sheet,
                      const struct view *view, const struct columns *columns,
                      const struct stack *stack) {
    for (size_t i = 0; i < columns->count; i++) {
        int64_t value = stack->figures[columns->figures[i]];
        terminal_put(screen, terminal_ink_for(sheet, value), columns->widths[i],
                     terminal_figure(columns->figures[i], value, sheet->difference).text);
    }
    if (columns->has_error) {
        struct short_text error =
            terminal_figure(view->metric, estimate_error(sheet, stack, view->metric), false);
        terminal_put(screen, INK_FAINT, ERROR_WIDTH - (int)strlen(error.text), "±");
        terminal_put(screen, INK_FAINT, 0, error.text);
    }
    if (columns->has_kind)
        terminal_put(screen, INK_FAINT, KIND_WIDTH,
                     kind_words[sheet_row(sheet, stack)->memory_kind]);
    if (sheet_row(sheet, stack)->may_be_hidden) {
        terminal_put(screen, INK_WARNING, 0, "?");
        terminal_put(screen, INK_PLAIN, 0, " ");
    } else {
        terminal_put(screen, INK_PLAIN, 0, "  ");
    }
    size_t lines = holder_text_where(screen, columns->used, sheet, stack);
    if (view->has_histograms)
        terminal_histograms(screen, columns->used, &stack->histogram);
    return lines;
}

static struct view_result apply_view_for(const struct screen *screen, const struct sheet *sheet,
                                         struct view *view, const struct columns *columns) {
    view->merges_addresses = true;
    view->merges_caller_lines = view->simplifies;
    bool has_own_depth = view->depth && !grouping_needs_scan(view->grouping);
    view->path_columns = 0;
    if (view->simplifies && !has_own_depth)
        view->path_columns = terminal_path_columns(screen, columns->used);
    view->looks_past_pools = view->path_columns && sheet->difference &&
                             view->grouping == BY_STACK && view->metric == LIVE_BYTES;
    return view_apply(sheet, view, true);
}

static size_t say_aside_title(const struct screen *screen, const struct sheet *sheet,
                              enum figure metric, const char *title, bool has_more_paths) {
    struct arena arena = {0};
    const char *amount = terminal_amount(&arena, sheet, metric, sheet->snapshot->totals);
    size_t lines;
    if (has_more_paths)
        lines = terminal_say(screen, INK_BOLD, "%s %s; for all its paths, --metric %s", title,
                             amount, figure_table[metric].name);
    else
        lines = terminal_say(screen, INK_BOLD, "%s %s", title, amount);
    arena_release(&arena);
    return lines;
}

/* The few largest paths by a figure that is apart from the live heap. Returns the lines taken. */
static size_t put_aside(const struct screen *screen, const struct sheet *sheet, struct view view,
                        enum figure metric, const char *title) {
    const struct snapshot *snapshot = sheet->snapshot;
    view.metric = metric;
    view.has_histograms = false;
    if (grouping_needs_scan(view.grouping))
        view.grouping = BY_STACK;
    struct columns columns = columns_for(snapshot, &view);
    struct view_result viewed = apply_view_for(screen, sheet, &view, &columns);
    struct ranking ranking = view_result_rank(&viewed, &view, ASIDE_ROWS, false);
    size_t lines = 0;
    if (ranking.count)
        lines +=
            say_aside_title(screen, sheet, metric, title, viewed.hidden[HIDDEN_SMALL].stacks > 0);
    if (ranking.count && terminal_is_of_leaks(metric)) {
        put_headings(screen, &columns, "where");
        lines++;
    }
    VEC_EACH (row, ranking) {
        if ((*row)->heap && (row == ranking.items || row[-1]->heap != (*row)->heap))
            lines += terminal_say(screen, INK_FAINT, "%*sin --heap %s:", (int)columns.used, "",
                                  (*row)->heap);
        lines += put_row(screen, viewed.sheet, &view, &columns, *row);
    }
    VEC_FREE(ranking);
    view_result_release(&viewed);
    return lines;
}

size_t report_outside_heap(const struct screen *screen, const struct sheet *sheet, struct view view,
                           size_t top) {
    enum { NOTABLE_PARTS = 10, SHOWN_PARTS = 100 };
    struct balance balance = sheet->difference ? sheet_change(sheet) : balance_of(sheet->snapshot);
    /* Every process has its libraries, so they are news only if they grow. */
    int64_t outside = balance_outside_heap(&balance);
    if (!sheet->difference)
        outside -= MIN(balance.by_kind[MEMORY_LIBRARIES], balance.facts[FACT_FILE_BYTES]);
    int64_t heap = balance.by_kind[MEMORY_HEAP] + balance.by_kind[MEMORY_SLACK];
    if (!sheet->snapshot->groups.count || outside < NOTABLE_BYTES ||
        outside < (outside + heap) / NOTABLE_PARTS)
        return 0;
    struct view by_pages = {.metric = RESIDENT_BYTES,
                            .filter = view.filter,
                            .simplifies = view.simplifies,
                            .only_outside_heap = true,
                            .threshold = outside / SHOWN_PARTS};
    if (!report_rows(&(struct screen){0}, sheet, by_pages, 1, NULL))
        return 0;
    size_t lines = terminal_say(
        screen, INK_BOLD, "RSS by mapping, outside the heap; for all, --metric resident_bytes");
    return lines + report_rows(screen, sheet, by_pages, top, NULL);
}

static size_t put_asides(const struct screen *screen, const struct sheet *sheet,
                         const struct view *view) {
    const struct snapshot *snapshot = sheet->snapshot;
    static const struct {
        enum figure figure;
        int64_t least;
        const char *title;
    } asides[] = {
        {.figure = UNREACHABLE_BYTES, .least = 1, .title = "unreachable"},
        {.figure = PINNED_BYTES,
         .least = NOTABLE_BYTES,
         .title = "slack kept resident by a few live blocks"},
        {.figure = MAPPED_BYTES, .least = NOTABLE_BYTES, .title = "direct mappings"},
        {.figure = NAMED_BYTES, .least = 1, .title = "named heaps"},
    };
    bool is_by_pages = figure_is_of_pages(view->metric);
    if (!terminal_is_of_live_heap(view->metric) && !is_by_pages)
        return 0;
    size_t lines = 0, outside_lines = 0;
    if (view->grouping != BY_PROCESS)
        lines += members_put_largest(screen, sheet, ASIDE_ROWS, is_by_pages);
    if (!is_by_pages)
        outside_lines = report_outside_heap(screen, sheet, *view, ASIDE_ROWS);
    lines += outside_lines;
    if (snapshot_is_inspection(snapshot)) /* it has no paths to show */
        return lines;
    for (size_t i = 0; i < COUNT_OF(asides); i++) {
        int64_t total = snapshot->totals[asides[i].figure];
        /* Any heap has some slack; it is worth naming only from a tenth of RSS. */
        if (asides[i].figure == PINNED_BYTES && total < llabs(snapshot->facts[FACT_RSS_BYTES]) / 10)
            continue;
        if (asides[i].figure == MAPPED_BYTES && (is_by_pages || outside_lines))
            continue; /* what is resident of them has been shown */
        if (asides[i].figure == UNREACHABLE_BYTES && view->grouping == BY_HOLDER)
            continue; /* lost blocks have rows of their own there */
        if (snapshot_has(snapshot, asides[i].figure) && llabs(total) >= asides[i].least)
            lines += put_aside(screen, sheet, *view, asides[i].figure, asides[i].title);
    }
    return lines;
}

size_t report_rows(const struct screen *screen, const struct sheet *sheet, struct view view,
                   size_t top, const char *heading) {
    struct columns columns = columns_for(sheet->snapshot, &view);
    struct view_result viewed = apply_view_for(screen, sheet, &view, &columns);
    struct ranking ranking = view_result_rank(&viewed, &view, top, false);
    size_t lines = 0;
    if (heading && ranking.count) {
        put_headings(screen, &columns, heading);
        lines++;
    }
    VEC_EACH (row, ranking)
        lines += put_row(screen, viewed.sheet, &view, &columns, *row);
    VEC_FREE(ranking);
    view_result_release(&viewed);
    return lines;
}

/* The lost blocks of which a scan knows more than their stacks. Returns the lines taken. */
static size_t put_lost_holders(const struct screen *screen, const struct sheet *sheet,
                               const struct view_result *leaks, const struct view *of_leaks) {
    static const struct {
        enum holder_kind root;
        uint32_t depth; /* 0 is no limit */
        const char *title;
    } tables[] = {
        {.root = ROOT_LOST, .depth = 0, .title = "the largest that were not recorded, by type"},
        {.root = ROOT_CYCLE,
         .depth = 1,
         .title = "blocks that keep each other alive, and what they hold"},
    };
    if (!terminal_is_of_leaks(of_leaks->metric))
        return 0;
    const struct screen dry = {0};
    size_t lines = 0;
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        struct sheet *lost = holder_rows_of_lost(sheet, tables[i].root, leaks->stack_map);
        struct view view = {.grouping = BY_HOLDER,
                            .filter = of_leaks->filter,
                            .simplifies = of_leaks->simplifies,
                            .depth = tables[i].depth};
        bool has_rows = lost && report_rows(&dry, lost, view, 1, NULL);
        if (has_rows) {
            lines +=
                terminal_say(screen, INK_BOLD, "%s; `mtracer holders` has all", tables[i].title);
            lines += report_rows(screen, lost, view, ASIDE_ROWS, NULL);
        }
        sheet_free(lost);
    }
    return lines;
}

/* Of the runtimes, a scan knows only Python's variables. Nor can it supply the whole heap for a
 * late trace of an allocator that it cannot read. */
static bool holders_may_help(const struct snapshot *snapshot) {
    VEC_EACH (frame, snapshot->frames)
        if (frame_is_of_language(frame) && !frame_is_interpreted(frame))
            return false;
    return !message_find(&snapshot->notes, NOTE_CANNOT_SCAN);
}

/* The line that allocates is often a factory, and the fault a container elsewhere. */
static void point_to_holders(const struct screen *screen, const struct sheet *sheet,
                             const struct view *view) {
    const struct snapshot *snapshot = sheet->snapshot;
    bool has_grown = sheet->difference &&
                     (terminal_is_of_live_heap(view->metric) ||
                      (view->metric == RESIDENT_BYTES &&
                       sheet_change(sheet).by_kind[MEMORY_HEAP] >= NOTABLE_BYTES)) &&
                     snapshot->totals[LIVE_BYTES] > 0 && !grouping_needs_scan(view->grouping) &&
                     snapshot->facts[FACT_RUN_ID] > 0 && !estimate_applies(snapshot) &&
                     holders_may_help(snapshot);
    if (terminal_is_of_leaks(view->metric) && !snapshot->totals[UNREACHABLE_BLOCKS] &&
        !sheet->difference)
        terminal_say(screen, INK_PLAIN,
                     "if memory grows all the same, `mtracer holders` shows what keeps it alive");
    else if (has_grown && (snapshot_knows(snapshot, FACT_HOLDER_COUNT) ||
                           snapshot_knows(snapshot, FACT_WHOLE_HEAP_BYTES)))
        terminal_say(screen, INK_FAINT, "next: --by holder shows what keeps these blocks alive");
    else if (has_grown && snapshot->ending == ENDING_NONE && snapshot_knows(snapshot, FACT_PID))
        terminal_say(screen, INK_FAINT,
                     "next: `mtracer holders %lld` shows what keeps these blocks alive",
                     (long long)snapshot->facts[FACT_PID]);
    else if (has_grown)
        terminal_say(screen, INK_FAINT,
                     "next: while it runs, `mtracer holders` shows what keeps these blocks alive");
}

static void say_nothing_found(const struct screen *screen, const struct view_result *viewed,
                              const struct view *view) {
    const struct sheet *sheet = viewed->sheet;
    const struct snapshot *snapshot = sheet->snapshot;
    bool is_unchanged =
        sheet->difference && snapshot->has_tree && !viewed->hidden[HIDDEN_SMALL].stacks;
    if (viewed->focus_matches_nothing)
        terminal_say(screen, INK_WARNING, "nothing matched --focus");
    else if (is_unchanged && estimate_applies(snapshot))
        terminal_say(screen, INK_PLAIN, "no path changed by more than the sampling error");
    else if (is_unchanged)
        terminal_say(screen, INK_PLAIN, "no path changed");
    else if (terminal_is_of_leaks(view->metric) && !snapshot->totals[UNREACHABLE_BLOCKS])
        terminal_say_none_lost(screen, message_find(&snapshot->warnings, WARNING_UNREAD_HEAP));
}

/* The rows are of one kind of memory, and in no order of worry. Returns the lines taken. */
static size_t put_conclusion(const struct screen *screen, const struct sheet *sheet,
                             const struct view *view) {
    enum { LEADING_PARTS = 3, MOST_STACKS = 100000 /* past which a second view takes long */ };
    if (sheet->snapshot->stacks.count > MOST_STACKS || !sheet->difference ||
        !view->may_change_metric || view->grouping != BY_STACK || view->filter.kinds ||
        view->depth || !view->simplifies || sheet->live_title || !sheet_change(sheet).is_known ||
        sheet->matched_by != MATCH_BY_OFFSET)
        return 0;
    struct findings findings = {0};
    findings_of_difference(&findings, sheet);
    const struct finding *first = findings.list.items;
    size_t lines = 0;
    if (first && !first->is_aside && first->bytes >= NOTABLE_BYTES &&
        first->bytes * LEADING_PARTS >= findings.total_bytes)
        lines = report_leading_finding(screen, &findings, NULL, "mainly ");
    findings_release(&findings);
    return lines;
}

static int64_t put_ranked(const struct screen *screen, const struct sheet *sheet,
                          struct view view) {
    static const char *const headings[] = {
        [BY_STACK] = "where",    [BY_FUNCTION] = "function",
        [BY_FILE] = "file",      [BY_MODULE] = "module",
        [BY_THREAD] = "thread",  [BY_PROCESS] = "process, by its own blocks",
        [BY_HOLDER] = "held by", [BY_TYPE] = "type",
        [BY_SIZE] = "size",
    };
    struct columns columns = columns_for(sheet->snapshot, &view);
    struct view_result viewed = apply_view_for(screen, sheet, &view, &columns);
    size_t lines = terminal_head(screen, sheet, &view);
    lines += put_conclusion(screen, sheet, &view);
    if (view.grouping == BY_HOLDER && view.depth != 1)
        lines += holder_text_roots(screen, viewed.sheet);
    const struct screen dry = {.columns = screen->columns};
    if (screen->rows)
        lines += put_asides(&dry, sheet, &view) + put_lost_holders(&dry, sheet, &viewed, &view);
    size_t top = view.top;
    if (!terminal_has_own_limit(&view))
        top = rows_that_fit(screen, &viewed, &view, columns.used, lines);
    if (figure_is_of_pages(view.metric) && !terminal_has_own_limit(&view))
        view.threshold_percent = LEAST_PERCENT_OF_PAGES;
    struct ranking ranking = view_result_rank(&viewed, &view, top, false);
    if (ranking.count)
        put_headings(screen, &columns, headings[view.grouping]);
    else
        say_nothing_found(screen, &viewed, &view);
    VEC_EACH (row, ranking)
        put_row(screen, viewed.sheet, &view, &columns, *row);
    terminal_hidden(screen, &viewed, &view,
                    view.grouping == BY_STACK ? "smaller path" : "smaller row");
    put_lost_holders(screen, sheet, &viewed, &view);
    put_asides(screen, sheet, &view);
    point_to_holders(screen, sheet, &view);
    terminal_notes(screen, &viewed, &view);
    int64_t total = view_result_total(&viewed, view.metric);
    VEC_FREE(ranking);
    view_result_release(&viewed);
    return total;
}

int64_t report_ranked(const struct screen *screen, const struct sheet *sheet, struct view view) {
    struct view shown = view;
    if (view.may_change_metric && sheet->difference &&
        snapshot_knows(sheet->snapshot, FACT_TIME_MS)) {
        struct balance change = sheet_change(sheet);
        shown.metric = balance_lead(&change);
    }
    int64_t total = put_ranked(screen, sheet, shown);
    if (shown.metric == view.metric)
        return total;
    struct view_result viewed = view_apply(sheet, &view, true);
    total = view_result_total(&viewed, view.metric);
    view_result_release(&viewed);
    return total;
}
