/* The default view: one row for each path, largest first. */
#include "report/analysis/estimate.h"
#include "report/text/reports.h"
#include "report/text/terminal.h"

enum {
    USUAL_TOP = 20,
    FEWEST_ROWS = 5,
    FOOT_LINES = 7,
    ASIDE_ROWS = 3,
    NOTABLE_BYTES = 1 << 20,
    BYTES_WIDTH = 10,
    BLOCKS_WIDTH = 10,
    ERROR_WIDTH = 11
};

struct columns {
    enum figure figures[3];
    int widths[3];
    size_t count, used;
    bool has_error;
};

static struct columns columns_for(const struct snapshot *snapshot, enum figure metric) {
    bool has_error = estimate_applies(snapshot) && metric < MAPPED_BYTES;
    struct columns columns = {.used = 2 + (has_error ? ERROR_WIDTH : 0), .has_error = has_error};
    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++) {
        if ((figure != metric && figure != figure_table[metric].partner &&
             !(figure == INDIRECT_BYTES && terminal_is_of_leaks(metric))) ||
            !snapshot_has(snapshot, figure))
            continue;
        int width = figure_table[figure].is_bytes ? BYTES_WIDTH : BLOCKS_WIDTH;
        VEC_EACH (stack, snapshot->stacks)
            while (!figure_table[figure].is_bytes && llabs(stack->figures[figure]) >= 1000000 &&
                   (int)text_width(text_count(stack->figures[figure], true).text) + 1 > width)
                width++;
        columns.figures[columns.count] = figure;
        columns.widths[columns.count++] = width;
        columns.used += (size_t)width;
    }
    return columns;
}

/* As many rows as leave the total on the screen. */
static size_t rows_that_fit(const struct screen *screen, struct view_result *viewed,
                            const struct view *view, size_t used_columns, size_t used_lines) {
    size_t top = USUAL_TOP;
    struct screen dry = {.columns = screen->columns};
    for (bool fits = !screen->rows; !fits && top > FEWEST_ROWS;) {
        struct view_result trial = *viewed;
        struct ranking ranking = view_result_rank(&trial, view, top, false);
        size_t lines = used_lines + FOOT_LINES, excess = 0;
        VEC_EACH (stack, ranking)
            excess += (lines += terminal_path(&dry, used_columns, viewed->snapshot, *stack)) >
                      screen->rows;
        fits = !excess;
        top = fits                                   ? top
              : ranking.count - excess > FEWEST_ROWS ? ranking.count - excess
                                                     : FEWEST_ROWS;
        VEC_FREE(ranking);
    }
    return top;
}

static void put_headings(const struct screen *screen, const struct columns *columns,
                         const char *what) {
    for (size_t i = 0; i < columns->count; i++)
        terminal_put(screen, INK_FAINT, columns->widths[i],
                     columns->figures[i] == INDIRECT_BYTES && i   ? "indirect"
                     : figure_table[columns->figures[i]].is_bytes ? "bytes"
                                                                  : "blocks");
    if (columns->has_error)
        terminal_put(screen, INK_FAINT, ERROR_WIDTH, "error");
    terminal_put(screen, INK_PLAIN, 0, "  ");
    terminal_end_line(screen, INK_FAINT, columns->used, what);
}

/* Returns the lines taken. */
static size_t put_row(const struct screen *screen, const struct snapshot *snapshot,
                      const struct view *view, const struct columns *columns,
                      const struct stack *stack) {
    for (size_t i = 0; i < columns->count; i++) {
        int64_t value = stack->figures[columns->figures[i]];
        terminal_put(screen, terminal_ink_for(snapshot, value), columns->widths[i],
                     terminal_figure(columns->figures[i], value, snapshot->is_difference).text);
    }
    if (columns->has_error) {
        struct short_text error =
            terminal_figure(view->metric, estimate_error(snapshot, stack, view->metric), false);
        terminal_put(screen, INK_FAINT, ERROR_WIDTH - (int)strlen(error.text), "±");
        terminal_put(screen, INK_FAINT, 0, error.text);
    }
    if (stack->may_be_hidden)
        terminal_put(screen, INK_WARNING, 0, "?");
    terminal_put(screen, INK_PLAIN, 0, stack->may_be_hidden ? " " : "  ");
    size_t lines = terminal_path(screen, columns->used, snapshot, stack);
    if (view->has_histograms)
        terminal_histograms(screen, columns->used, &stack->histogram);
    return lines;
}

static struct view_result apply_view_for(const struct screen *screen,
                                         const struct snapshot *snapshot, struct view *view,
                                         const struct columns *columns) {
    view->merges_addresses = true;
    view->merges_caller_lines = view->folds;
    view->path_columns =
        view->depth || !view->folds ? 0 : terminal_path_columns(screen, columns->used);
    return view_apply(snapshot, view, true);
}

/* The few largest paths by a figure that is apart from the live heap. Returns the lines taken. */
static size_t put_aside(const struct screen *screen, const struct snapshot *snapshot,
                        struct view view, enum figure metric, const char *title) {
    view.metric = metric;
    view.has_histograms = false;
    struct columns columns = columns_for(snapshot, metric);
    struct view_result viewed = apply_view_for(screen, snapshot, &view, &columns);
    struct ranking ranking = view_result_rank(&viewed, &view, ASIDE_ROWS, false);
    struct arena arena = {0};
    size_t lines = 0;
    if (ranking.count)
        lines +=
            terminal_say(screen, INK_BOLD, "%s %s%s%s", title,
                         terminal_amount(&arena, snapshot, metric, snapshot->totals),
                         viewed.hidden[HIDDEN_SMALL].stacks ? "; for all its paths, --metric " : "",
                         viewed.hidden[HIDDEN_SMALL].stacks ? figure_table[metric].name : "");
    if (ranking.count && terminal_is_of_leaks(metric)) {
        put_headings(screen, &columns, "where");
        lines++;
    }
    VEC_EACH (row, ranking) {
        if ((*row)->heap && (row == ranking.items || row[-1]->heap != (*row)->heap))
            lines += terminal_say(screen, INK_FAINT, "%*sin --heap %s:", (int)columns.used, "",
                                  (*row)->heap);
        lines += put_row(screen, viewed.snapshot, &view, &columns, *row);
    }
    arena_release(&arena);
    VEC_FREE(ranking);
    view_result_release(&viewed);
    return lines;
}

static size_t put_asides(const struct screen *screen, const struct snapshot *snapshot,
                         const struct view *view) {
    static const struct {
        enum figure figure;
        int64_t least;
        const char *title;
    } asides[] = {{UNREACHABLE_BYTES, 1, "unreachable"},
                  {PINNED_BYTES, NOTABLE_BYTES, "slack kept resident by a few live blocks"},
                  {MAPPED_BYTES, NOTABLE_BYTES, "direct mappings"},
                  {NAMED_BYTES, 1, "named heaps"}};
    size_t lines = 0;
    for (size_t i = 0; i < COUNT_OF(asides) && view->metric <= LIVE_BLOCKS; i++) {
        int64_t total = snapshot->totals[asides[i].figure];
        /* Any heap has some slack; it is worth naming only where it is much of RSS. */
        if (asides[i].figure == PINNED_BYTES && total < llabs(snapshot->facts[FACT_RSS_BYTES]) / 10)
            continue;
        if (snapshot_has(snapshot, asides[i].figure) && llabs(total) >= asides[i].least)
            lines += put_aside(screen, snapshot, *view, asides[i].figure, asides[i].title);
    }
    return lines;
}

static void say_nothing_found(const struct screen *screen, const struct view_result *viewed,
                              const struct view *view) {
    const struct snapshot *snapshot = viewed->snapshot;
    if (viewed->focus_matches_nothing)
        terminal_say(screen, INK_WARNING, "nothing matched --focus");
    else if (snapshot->is_difference && snapshot->has_tree && !viewed->hidden[HIDDEN_SMALL].stacks)
        terminal_say(screen, INK_PLAIN,
                     estimate_applies(snapshot) ? "no path changed by more than the sampling error"
                                                : "no path changed");
    else if (terminal_is_of_leaks(view->metric) && !snapshot->totals[UNREACHABLE_BLOCKS])
        terminal_say(screen, INK_PLAIN, "every block can be reached");
}

int64_t report_ranked(const struct screen *screen, const struct snapshot *snapshot,
                      struct view view) {
    static const char *const headings[] = {"where", "function", "file", "module", "thread"};
    struct columns columns = columns_for(snapshot, view.metric);
    struct view_result viewed = apply_view_for(screen, snapshot, &view, &columns);
    size_t lines = terminal_head(screen, snapshot, &view);
    if (screen->rows)
        lines += put_asides(&(struct screen){.columns = screen->columns}, snapshot, &view);
    bool has_own_limit = view.top || view.threshold || view.threshold_percent;
    struct ranking ranking = view_result_rank(
        &viewed, &view,
        has_own_limit ? view.top : rows_that_fit(screen, &viewed, &view, columns.used, lines),
        false);
    if (ranking.count)
        put_headings(screen, &columns, headings[view.grouping]);
    else
        say_nothing_found(screen, &viewed, &view);
    VEC_EACH (row, ranking)
        put_row(screen, viewed.snapshot, &view, &columns, *row);
    terminal_hidden(screen, &viewed, &view,
                    view.grouping == BY_STACK ? "smaller path" : "smaller row");
    put_asides(screen, snapshot, &view);
    terminal_notes(screen, &viewed, &view);
    int64_t total = view_result_total(&viewed, view.metric);
    VEC_FREE(ranking);
    view_result_release(&viewed);
    return total;
}
