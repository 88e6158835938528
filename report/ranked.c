/* The default view: one row for each path, largest first. */
#include "report/estimate.h"
#include "report/page.h"
#include "report/reports.h"

enum {
    USUAL_TOP = 20,
    FEWEST_ROWS = 5,
    FOOT_LINES = 5,
    BYTES_WIDTH = 10,
    BLOCKS_WIDTH = 10,
    ERROR_WIDTH = 11
};

struct columns {
    enum figure figures[2];
    int widths[2];
    size_t count, used;
};

static struct columns columns_for(const struct snapshot *snapshot, enum figure metric) {
    struct columns columns = {.used = 2 + (estimate_applies(snapshot) ? ERROR_WIDTH : 0)};
    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++) {
        if ((figure != metric && figure != figure_table[metric].partner) ||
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
static size_t rows_that_fit(const struct screen *screen, struct shaped *shaped,
                            const struct view *view, size_t used_columns, size_t used_lines) {
    size_t top = USUAL_TOP;
    struct screen dry = {.columns = screen->columns};
    for (bool fits = !screen->rows; !fits && top > FEWEST_ROWS;) {
        struct shaped trial = *shaped;
        struct ranking ranking = shaped_rank(&trial, view, top, false);
        size_t lines = used_lines + FOOT_LINES, excess = 0;
        VEC_EACH (stack, ranking)
            excess +=
                (lines += page_path(&dry, used_columns, shaped->snapshot, *stack)) > screen->rows;
        fits = !excess;
        top = fits                                   ? top
              : ranking.count - excess > FEWEST_ROWS ? ranking.count - excess
                                                     : FEWEST_ROWS;
        VEC_FREE(ranking);
    }
    return top;
}

int64_t report_ranked(const struct screen *screen, const struct snapshot *snapshot,
                      struct view view) {
    static const char *const headings[] = {"where", "function", "file", "module"};
    struct columns columns = columns_for(snapshot, view.metric);
    view.merges_addresses = true;
    view.merges_caller_lines = view.folds;
    view.path_columns = view.depth || !view.folds ? 0 : page_path_columns(screen, columns.used);
    struct shaped shaped = shape(snapshot, &view, true);
    size_t lines = page_head(screen, snapshot, &view);
    bool has_own_limit = view.top || view.threshold || view.threshold_percent;
    struct ranking ranking = shaped_rank(
        &shaped, &view,
        has_own_limit ? view.top : rows_that_fit(screen, &shaped, &view, columns.used, lines),
        false);
    for (size_t i = 0; ranking.count && i < columns.count; i++)
        page_put(screen, INK_FAINT, columns.widths[i],
                 figure_table[columns.figures[i]].is_bytes ? "bytes" : "blocks");
    if (ranking.count) {
        if (estimate_applies(snapshot))
            page_put(screen, INK_FAINT, ERROR_WIDTH, "error");
        page_put(screen, INK_PLAIN, 0, "  ");
        page_end_line(screen, INK_FAINT, columns.used, headings[view.grouping]);
    } else if (snapshot->is_difference && snapshot->has_tree &&
               !shaped.hidden[HIDDEN_SMALL].stacks) {
        page_say(screen, INK_PLAIN,
                 estimate_applies(snapshot) ? "no path changed by more than the sampling error"
                                            : "no path changed");
    }
    VEC_EACH (row, ranking) {
        const struct stack *stack = *row;
        for (size_t i = 0; i < columns.count; i++) {
            int64_t value = stack->figures[columns.figures[i]];
            page_put(screen, page_ink_for(snapshot, value), columns.widths[i],
                     page_figure(columns.figures[i], value, snapshot->is_difference).text);
        }
        if (estimate_applies(snapshot)) {
            struct short_text error =
                page_figure(view.metric, estimate_error(snapshot, stack, view.metric), false);
            page_put(screen, INK_FAINT, ERROR_WIDTH - (int)strlen(error.text), "±");
            page_put(screen, INK_FAINT, 0, error.text);
        }
        if (stack->may_be_hidden)
            page_put(screen, INK_WARNING, 0, "?");
        page_put(screen, INK_PLAIN, 0, stack->may_be_hidden ? " " : "  ");
        page_path(screen, columns.used, shaped.snapshot, stack);
    }
    page_foot(screen, &shaped, &view, view.grouping == BY_STACK ? "smaller path" : "smaller row");
    int64_t total = shaped_total(&shaped, view.metric);
    VEC_FREE(ranking);
    shaped_release(&shaped);
    return total;
}
