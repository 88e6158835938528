/* The tree views: from the allocator outward, or from main inward. */
#include "report/analysis/estimate.h"
#include "report/text/reports.h"
#include "report/text/terminal.h"
#include "snapshot/call_tree.h"
#include "snapshot/function_names.h"

enum { USUAL_RUNS = 16, RUN_SHOWN = 3, FIGURE_WIDTH = 11 };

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
    uint32_t run, skipped; /* nodes above it with the same stacks; and how many were left out */
    char branch;           /* 0 continues its parent; '+' has later siblings; '`' is the last */
};

static int descending(const void *left, const void *right) {
    return ORDER(*(const int64_t *)right, *(const int64_t *)left);
}

static bool may_open(const struct printer *printer, const struct call_node *node) {
    return !printer->view->depth || node->level < printer->view->depth;
}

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
            if (!runs_on(printer, node) && node->level && (counts_runs || !node->child_count))
                VEC_PUSH(weights, node->weight);
            for (uint32_t child = 0; child < node->child_count; child++)
                VEC_PUSH(open, &node->children[child]);
        }
    }
    VEC_SORT(weights, descending);
    int64_t threshold = weights.count <= limit
                            ? 0
                            : weights.items[limit] + (weights.items[limit] < weights.items[0]);
    VEC_FREE(open);
    VEC_FREE(weights);
    return threshold;
}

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
    fprintf(screen->out, " %5.1f%%  ",
            printer->total ? 100.0 * (double)value / (double)printer->total : 0);
    return FIGURE_WIDTH + 9;
}

/* Only a fork indents, so that deep chains stay on the screen. */
static void put_line(const struct printer *printer, const struct line *line, struct buffer *rails) {
    size_t used = put_figures(printer, line->value, line->before);
    size_t most = printer->screen->columns > used + 40 ? (printer->screen->columns - used - 30) / 2
                  : printer->screen->columns           ? 4
                                                       : 100;
    rails->count = line->indent - (line->branch != 0);
    if (line->branch)
        buffer_add_byte(rails, line->branch);
    size_t first = rails->count > most ? rails->count - most : 0;
    for (size_t i = first; i < rails->count; i++) {
        bool is_own = line->branch && i + 1 == rails->count;
        terminal_put(printer->screen, INK_FAINT, 0,
                     rails->items[i] == '+' ? (is_own ? "├ " : "│ ")
                     : is_own               ? "└ "
                                            : "  ");
    }
    struct buffer text = {0};
    if (line->skipped)
        buffer_printf(&text, "(%u frames) ", line->skipped);
    if (line->node)
        frame_add_text(&text, printer->sheet->snapshot,
                       &printer->sheet->snapshot->frames.items[line->node->frame]);
    else
        buffer_printf(&text, "(%s smaller)", text_count(line->others, false).text);
    terminal_end_line(printer->screen, line->node ? INK_PLAIN : INK_FAINT,
                      used + 2 * (rails->count - first), buffer_text(&text));
    VEC_FREE(text);
}

static void put_nodes(const struct printer *printer) {
    VEC(struct line) pending = {0};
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
        bool forks = node->child_count > 1 || !node->level;
        struct line rest = {.indent = line.indent + forks, .branch = forks ? '`' : 0};
        uint32_t shown = node->child_count;
        for (; shown && node->children[shown - 1].weight < printer->threshold;
             shown--, rest.others++) {
            rest.value += node->children[shown - 1].value;
            rest.before += node->children[shown - 1].before;
        }
        if (rest.others && (shown || !node->level))
            VEC_PUSH(pending, rest);
        for (uint32_t i = shown; i--;) {
            struct call_node *child = &node->children[i];
            VEC_PUSH(pending, (struct line){
                                  .node = child,
                                  .value = child->value,
                                  .before = child->before,
                                  .indent = rest.indent,
                                  .run = !forks && child->weight == node->weight ? line.run + 1 : 0,
                                  .branch = (char)(!forks                       ? 0
                                                   : i + 1 == node->child_count ? '`'
                                                                                : '+')});
        }
    }
    VEC_FREE(pending);
    VEC_FREE(rails);
}

int64_t report_tree(const struct screen *screen, const struct sheet *sheet, struct view view) {
    struct view uncut = view;
    uncut.merges_addresses = true;
    uncut.depth = 0;
    uncut.draws_holders = view.grouping == BY_HOLDER;
    view.layout = uncut.draws_holders ? LAYOUT_TOP_DOWN : view.layout;
    struct view_result viewed = view_apply(sheet, &uncut, true);
    VEC_EACH (stack, viewed.sheet->snapshot->stacks) {
        if (stack->figures[view.metric] && estimate_is_noise(viewed.sheet, stack, view.metric)) {
            hidden_add(&viewed.hidden[HIDDEN_NOISE], stack);
            stack->figures[view.metric] = 0;
        }
    }
    struct arena arena = {0};
    struct printer printer = {screen, viewed.sheet, &view,
                              .total = sheet->snapshot->totals[view.metric]};
    const struct snapshot *shown = viewed.sheet->snapshot;
    int64_t *before = ARENA_NEW(&arena, int64_t, shown->stacks.count);
    for (size_t i = 0; i < shown->stacks.count; i++)
        before[i] = sheet_before(viewed.sheet, &shown->stacks.items[i], view.metric);
    printer.tree = call_tree_new(&arena, shown, view.metric, before,
                                 view.layout == LAYOUT_TOP_DOWN ? TREE_TOP_DOWN : 0);
    printer.threshold = view_result_threshold(&viewed, &view);
    int64_t for_top = view.top ? threshold_for(&printer, view.top, false) : 0;
    if (!view.top && !view.threshold && !view.threshold_percent)
        for_top = threshold_for(&printer, USUAL_RUNS, true);
    printer.threshold = for_top > printer.threshold ? for_top : printer.threshold;
    terminal_head(screen, sheet, &view);
    const char *direction = uncut.draws_holders              ? "roots, then what they hold"
                            : view.layout == LAYOUT_TOP_DOWN ? "callers, then what they call"
                                                             : "allocation sites, then callers";
    if (!call_tree_root(printer.tree)->weight)
        terminal_say(screen, INK_PLAIN,
                     viewed.focus_matches_nothing ? "nothing matched --focus"
                     : sheet->difference          ? "no path changed"
                                                  : "no paths");
    else if (sheet->difference)
        terminal_say(screen, INK_FAINT, "%10s %10s %10s  %s", "before", "change", "after",
                     direction);
    else
        terminal_say(screen, INK_FAINT, "%11s %6s  %s",
                     figure_table[view.metric].is_bytes ? "bytes" : "blocks", "share", direction);
    put_nodes(&printer);
    if (for_top)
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
