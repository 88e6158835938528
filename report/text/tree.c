/* The tree views: from the allocator outward, or from main inward.
 *
 * A *run* is a chain of nodes that all have the same stacks. Only a fork indents, so that deep
 * chains stay on the screen:
 *
 *     ├ grow
 *     │ append         the run that starts at grow
 *     │ ├ parse
 *     │ └ (2 smaller)  the siblings under the threshold, summed
 *     └ load
 */
#include "report/analysis/estimate.h"
#include "report/text/reports.h"
#include "report/text/terminal.h"
#include "snapshot/call_tree.h"
#include "snapshot/function_names.h"

#include <sys/param.h>

enum {
    USUAL_RUNS = 16,
    RUN_SHOWN = 3, /* a simplified run shows this many nodes, and then only its last */
    FIGURE_WIDTH = 11,
    SHARE_WIDTH = 9, /* " 100.0%  " */
    RAIL_WIDTH = 2,
};

/* How a line hangs from its parent. */
enum branch { BRANCH_CONTINUES, BRANCH_HAS_LATER_SIBLINGS, BRANCH_IS_LAST };

struct printer {
    const struct screen *screen;
    const struct sheet *sheet;
    const struct view *view;
    struct call_tree *tree;
    int64_t threshold, total;
};

/* A line still to print: a node, or the sum of `others` siblings. */
struct line {
    struct call_node *node;
    int64_t value, before;
    uint32_t others, indent;
    uint32_t run;     /* how many nodes of its run are above it */
    uint32_t skipped; /* how many nodes of its run were left out just before it */
    enum branch branch;
};

static int descending(const void *left, const void *right) {
    return ORDER(*(const int64_t *)right, *(const int64_t *)left);
}

static bool may_open(const struct printer *printer, const struct call_node *node) {
    return !printer->view->depth || node->level < printer->view->depth;
}

/* Opens the node if it may, and tells whether its run goes on to a child. */
static bool runs_on(const struct printer *printer, struct call_node *node) {
    if (may_open(printer, node))
        call_tree_open(printer->tree, node);
    return node->child_count == 1 && node->children->weight == node->weight;
}

/* The lowest threshold that shows at most `limit` leaves, or that many unbranching runs. */
static int64_t threshold_for(struct printer *printer, size_t limit, bool counts_runs) {
    VEC(struct call_node *) open = {0};
    VEC(int64_t) weights = {0};
    VEC_PUSH(open, call_tree_root(printer->tree));
    for (int64_t floor = open.items[0]->weight; floor && weights.count <= limit; floor /= 2) {
        for (size_t i = 0; i < open.count;) {
            struct call_node *node = open.items[i];
            if (node->weight < floor) {
                i++;
                continue;
            }
            open.items[i] = open.items[--open.count];
            bool ends_run = !runs_on(printer, node);
            if (ends_run && node->level && (counts_runs || !node->child_count))
                VEC_PUSH(weights, node->weight);
            for (uint32_t child = 0; child < node->child_count; child++)
                VEC_PUSH(open, &node->children[child]);
        }
    }
    VEC_SORT(weights, descending);
    int64_t threshold = 0;
    if (weights.count > limit) {
        threshold = weights.items[limit];
        if (threshold < weights.items[0]) /* the heaviest always shows */
            threshold++;
    }
    VEC_FREE(open);
    VEC_FREE(weights);
    return threshold;
}

/* Returns the columns taken. */
static size_t put_figures(const struct printer *printer, int64_t value, int64_t before) {
    const struct screen *screen = printer->screen;
    enum figure metric = printer->view->metric;
    if (printer->sheet->difference) {
        terminal_put(screen, INK_PLAIN, FIGURE_WIDTH - 1,
                     terminal_figure(metric, before, false).text);
        terminal_put(screen, INK_PLAIN, 0, " ");
        terminal_put(screen, terminal_ink_for(printer->sheet, value), FIGURE_WIDTH - 1,
                     terminal_figure(metric, value, true).text);
        terminal_put(screen, INK_PLAIN, 0, " ");
        terminal_put(screen, INK_PLAIN, FIGURE_WIDTH - 1,
                     terminal_figure(metric, before + value, false).text);
        terminal_put(screen, INK_PLAIN, 0, "  ");
        return 3 * FIGURE_WIDTH + 1;
    }
    terminal_put(screen, INK_PLAIN, FIGURE_WIDTH, terminal_figure(metric, value, false).text);
    double percent = 0;
    if (printer->total)
        percent = 100.0 * (double)value / (double)printer->total;
    fprintf(screen->out, " %5.1f%%  ", percent);
    return FIGURE_WIDTH + SHARE_WIDTH;
}

/* How many rails may stand between `used` columns and a frame. */
static size_t most_rails(const struct screen *screen, size_t used) {
    enum { FRAME_COLUMNS = 30, FEWEST_RAILS = 4, RAILS_WITHOUT_LIMIT = 100 };
    if (!screen->columns)
        return RAILS_WITHOUT_LIMIT;
    if (screen->columns <= used + FRAME_COLUMNS + (FEWEST_RAILS + 1) * RAIL_WIDTH)
        return FEWEST_RAILS;
    return (screen->columns - used - FRAME_COLUMNS) / RAIL_WIDTH;
}

static const char *rail_text(enum branch branch, bool starts_here) {
    if (branch == BRANCH_HAS_LATER_SIBLINGS)
        return starts_here ? "├ " : "│ ";
    return starts_here ? "└ " : "  ";
}

/* `rails` has an enum branch for each fork above the line before, and is brought up to this line.
 * If not all fit, the innermost are drawn. Returns the columns taken. */
static size_t put_rails(const struct screen *screen, size_t used, const struct line *line,
                        struct buffer *rails) {
    bool branches = line->branch != BRANCH_CONTINUES;
    rails->count = line->indent;
    if (branches) {
        rails->count--;
        buffer_add_byte(rails, (int)line->branch);
    }
    size_t most = most_rails(screen, used);
    size_t shown = MIN(rails->count, most);
    for (size_t i = rails->count - shown; i < rails->count; i++) {
        bool starts_here = branches && i + 1 == rails->count;
        terminal_put(screen, INK_FAINT, 0, rail_text((enum branch)rails->items[i], starts_here));
    }
    return RAIL_WIDTH * shown;
}

static void put_line(const struct printer *printer, const struct line *line, struct buffer *rails) {
    size_t used = put_figures(printer, line->value, line->before);
    used += put_rails(printer->screen, used, line, rails);
    struct buffer text = {0};
    if (line->skipped)
        buffer_printf(&text, "(%u frames) ", line->skipped);
    if (line->node)
        frame_add_text(&text, printer->sheet->snapshot,
                       &printer->sheet->snapshot->frames.items[line->node->frame]);
    else
        buffer_printf(&text, "(%s smaller)", text_count(line->others, false).text);
    terminal_end_line(printer->screen, line->node ? INK_PLAIN : INK_FAINT, used,
                      buffer_text(&text));
    VEC_FREE(text);
}

struct lines {
    struct line *items;
    size_t count, capacity;
};

/* Pushes the lines under an open node, so that the heaviest comes off first. */
static void push_children(struct lines *pending, const struct line *parent, int64_t threshold) {
    const struct call_node *node = parent->node;
    bool is_root = !node->level;
    bool forks = node->child_count > 1 || is_root;
    struct line rest = {.indent = parent->indent};
    if (forks) {
        rest.indent++;
        rest.branch = BRANCH_IS_LAST;
    }
    uint32_t shown = node->child_count;
    while (shown && node->children[shown - 1].weight < threshold) {
        shown--;
        rest.others++;
        rest.value += node->children[shown].value;
        rest.before += node->children[shown].before;
    }
    if (rest.others && (shown || is_root))
        VEC_PUSH(*pending, rest);
    for (uint32_t i = shown; i--;) {
        struct call_node *child = &node->children[i];
        struct line line = {
            .node = child, .value = child->value, .before = child->before, .indent = rest.indent};
        if (forks)
            line.branch = i + 1 == node->child_count ? BRANCH_IS_LAST : BRANCH_HAS_LATER_SIBLINGS;
        else if (child->weight == node->weight)
            line.run = parent->run + 1;
        VEC_PUSH(*pending, line);
    }
}

static void put_nodes(const struct printer *printer) {
    struct lines pending = {0};
    struct buffer rails = {0};
    VEC_PUSH(pending, (struct line){.node = call_tree_root(printer->tree)});
    while (pending.count) {
        struct line line = pending.items[--pending.count];
        if (line.run == RUN_SHOWN && printer->view->simplifies && !printer->view->depth)
            for (; runs_on(printer, line.node); line.skipped++)
                line.node = line.node->children;
        struct call_node *node = line.node;
        if (!node || node->level)
            put_line(printer, &line, &rails);
        if (!node || !may_open(printer, node))
            continue;
        call_tree_open(printer->tree, node);
        push_children(&pending, &line, printer->threshold);
    }
    VEC_FREE(pending);
    VEC_FREE(rails);
}

/* Takes out the stacks whose change is within the sampling error. */
static void hide_noise(struct view_result *viewed, enum figure metric) {
    VEC_EACH (stack, viewed->sheet->snapshot->stacks) {
        if (stack->figures[metric] && estimate_is_noise(viewed->sheet, stack, metric)) {
            hidden_add(&viewed->hidden[HIDDEN_NOISE], stack);
            stack->figures[metric] = 0;
        }
    }
}

static struct call_tree *tree_of(struct arena *home, const struct sheet *sheet,
                                 const struct view *view) {
    const struct snapshot *snapshot = sheet->snapshot;
    int64_t *before = ARENA_NEW(home, int64_t, snapshot->stacks.count);
    for (size_t i = 0; i < snapshot->stacks.count; i++)
        before[i] = sheet_before(sheet, &snapshot->stacks.items[i], view->metric);
    return call_tree_new(home, snapshot, view->metric, before,
                         view->layout == LAYOUT_TOP_DOWN ? TREE_TOP_DOWN : 0);
}

/* The threshold that keeps the tree to --top leaves, or to the usual length if the user set no
 * limit. 0 if none is needed. */
static int64_t threshold_for_length(struct printer *printer) {
    if (printer->view->top)
        return threshold_for(printer, printer->view->top, false);
    if (terminal_has_own_limit(printer->view))
        return 0;
    return threshold_for(printer, USUAL_RUNS, true);
}

static const char *direction_text(const struct view *view) {
    if (view->grouping == BY_HOLDER)
        return "roots, then what they hold";
    if (view->layout == LAYOUT_TOP_DOWN)
        return "callers, then what they call";
    return "allocation sites, then callers";
}

static void put_headings(const struct screen *screen, const struct sheet *sheet,
                         const struct view *view) {
    if (sheet->difference)
        terminal_say(screen, INK_FAINT, "%10s %10s %10s  %s", "before", "change", "after",
                     direction_text(view));
    else
        terminal_say(screen, INK_FAINT, "%11s %6s  %s", terminal_unit(view->metric), "share",
                     direction_text(view));
}

int64_t report_tree(const struct screen *screen, const struct sheet *sheet, struct view view) {
    struct view uncut = view;
    uncut.merges_addresses = true;
    uncut.depth = 0;
    uncut.draws_holders = view.grouping == BY_HOLDER;
    if (uncut.draws_holders)
        view.layout = LAYOUT_TOP_DOWN;
    struct view_result viewed = view_apply(sheet, &uncut, true);
    hide_noise(&viewed, view.metric);
    struct arena arena = {0};
    struct printer printer = {.screen = screen,
                              .sheet = viewed.sheet,
                              .view = &view,
                              .total = viewed.sheet->snapshot->totals[view.metric]};
    printer.tree = tree_of(&arena, viewed.sheet, &view);
    int64_t for_view = view_result_threshold(&viewed, &view);
    int64_t for_length = threshold_for_length(&printer);
    printer.threshold = MAX(for_view, for_length);
    terminal_head(screen, sheet, &view);
    if (call_tree_root(printer.tree)->weight)
        put_headings(screen, sheet, &view);
    else if (viewed.focus_matches_nothing)
        terminal_say(screen, INK_PLAIN, "nothing matched --focus");
    else if (sheet->difference)
        terminal_say(screen, INK_PLAIN, "no path changed");
    else
        terminal_say(screen, INK_PLAIN, "no paths");
    put_nodes(&printer);
    if (for_length)
        terminal_say(screen, INK_FAINT,
                     "nodes under %s are summed in their parents (see --top and --threshold)",
                     terminal_figure(view.metric, printer.threshold, false).text);
    terminal_hidden(screen, &viewed, &view, "");
    terminal_notes(screen, &viewed, &view);
    int64_t total = view_result_total(&viewed, view.metric);
    arena_release(&arena);
    view_result_release(&viewed);
    return total;
}
