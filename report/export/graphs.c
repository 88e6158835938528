/* The exports that are call graphs: callgrind and Graphviz. */
#include "report/export/export.h"

#include "base/text.h"
#include "formats/massif_write.h"
#include "report/text/terminal.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { DOT_NODE_LIMIT = 80, DOT_NAME_COLUMNS = 60, DOT_COMMAND_COLUMNS = 100 };
#define DOT_HUE_RED "0.04"
#define DOT_HUE_BLUE "0.58"
#define NOBODY UINT32_MAX

/* With no callee, what `caller` allocates itself; with no caller, all that passes through `callee`.
 * A stack counts once in each, however often it recurses. */
struct edge {
    uint32_t caller, callee;
    int64_t figures[FIGURE_COUNT];
    double weight;
    const struct stack *last_counted;
};

struct graph {
    VEC(struct edge) edges;
    struct index index;
};

static struct edge *edge_between(struct graph *graph, uint32_t caller, uint32_t callee) {
    uint64_t hash = hash_mix(caller, callee);
    INDEX_EACH (id, &graph->index, hash)
        if (graph->edges.items[id].caller == caller && graph->edges.items[id].callee == callee)
            return &graph->edges.items[id];
    index_add(&graph->index, hash, (uint32_t)graph->edges.count);
    VEC_PUSH(graph->edges, (struct edge){.caller = caller, .callee = callee});
    return &graph->edges.items[graph->edges.count - 1];
}

static void count_in(struct edge *edge, const struct stack *stack, enum figure metric) {
    if (edge->last_counted == stack)
        return;
    edge->last_counted = stack;
    edge->weight += fabs((double)stack->figures[metric]);
    for (int figure = 0; figure < FIGURE_COUNT; figure++)
        edge->figures[figure] += stack->figures[figure];
}

/* `nodes` numbers the frames; with NULL, each is its own node. */
static struct graph graph_of(const struct snapshot *snapshot, const uint32_t *nodes,
                             enum figure metric) {
    struct graph graph = {0};
    VEC_RESERVE(graph.edges, 1);
    VEC_EACH (stack, snapshot->stacks) {
        for (uint32_t level = 0, callee = NOBODY; level < stack->depth; level++) {
            uint32_t node = nodes ? nodes[stack->frames[level]] : stack->frames[level];
            count_in(edge_between(&graph, node, callee), stack, metric);
            count_in(edge_between(&graph, NOBODY, node), stack, metric);
            callee = node;
        }
    }
    return graph;
}

static void graph_release(struct graph *graph) {
    VEC_FREE(graph->edges);
    index_release(&graph->index);
}

/* A name is spelled out the first time, and is its number after that. */
static void add_position(struct buffer *out, const char *key, struct names *known,
                         struct arena *home, const char *name) {
    size_t count = known->list.count;
    buffer_printf(out, "%s=(%u)", key, names_id(known, home, name) + 1);
    if (known->list.count > count) {
        buffer_add_byte(out, ' ');
        text_add_safe(out, name);
    }
    buffer_add_byte(out, '\n');
}

static void add_costs(struct buffer *out, const struct snapshot *snapshot, const int64_t *figures) {
    for (enum figure figure = 0; figure < (int)XTREE_FIGURES; figure++)
        if (snapshot_has(snapshot, figure))
            buffer_printf(out, " %" PRId64, figures[figure]);
    buffer_add_byte(out, '\n');
}

static void add_callgrind_header(struct buffer *out, const struct snapshot *snapshot) {
    buffer_add_text(out, "# callgrind format\nversion: 1\ncreator: mtrace\ncmd: ");
    text_add_safe(out, text_or(snapshot->texts[TEXT_COMMAND], "(unknown)"));
    buffer_add_text(out, "\npositions: line\n");
    for (enum figure figure = 0; figure < (int)XTREE_FIGURES; figure++)
        if (snapshot_has(snapshot, figure))
            buffer_printf(out, "event: %s\n", xtree_labels[figure]);
    buffer_add_text(out, "events:");
    for (enum figure figure = 0; figure < (int)XTREE_FIGURES; figure++)
        if (snapshot_has(snapshot, figure))
            buffer_printf(out, " %.*s", (int)strcspn(xtree_labels[figure], " "),
                          xtree_labels[figure]);
    buffer_add_byte(out, '\n');
}

void export_callgrind(struct buffer *out, const struct sheet *sheet, const struct view *view) {
    const struct snapshot *snapshot = sheet->snapshot;
    struct arena arena = {0};
    struct names files = {0}, functions = {0};
    const char **names = export_frame_names(&arena, snapshot);
    struct graph graph = graph_of(snapshot, NULL, view->metric);
    add_callgrind_header(out, snapshot);
    VEC_EACH (edge, graph.edges) {
        if (edge->caller == NOBODY)
            continue;
        const struct frame *caller = &snapshot->frames.items[edge->caller];
        add_position(out, "\nfl", &files, &arena, text_or(caller->file, "???"));
        add_position(out, "fn", &functions, &arena, names[edge->caller]);
        if (edge->callee != NOBODY) {
            const struct frame *callee = &snapshot->frames.items[edge->callee];
            add_position(out, "cfi", &files, &arena, text_or(callee->file, "???"));
            add_position(out, "cfn", &functions, &arena, names[edge->callee]);
            /* With 0 calls, callgrind_annotate would book the cost as the caller's own. */
            int64_t calls = edge->figures[ALLOCATED_BLOCKS];
            if (!calls)
                calls = 1;
            buffer_printf(out, "calls=%" PRId64 " %u\n", calls, callee->line);
        }
        buffer_printf(out, "%u", caller->line);
        add_costs(out, snapshot, edge->figures);
    }
    VEC_EACH (stack, snapshot->stacks) {
        if (!stack->depth) {
            add_position(out, "\nfl", &files, &arena, "???");
            add_position(out, "fn", &functions, &arena, "(no stack)");
            buffer_add_byte(out, '0');
            add_costs(out, snapshot, stack->figures);
        }
    }
    buffer_add_text(out, "\ntotals:");
    add_costs(out, snapshot, snapshot->totals);
    graph_release(&graph);
    names_release(&files);
    names_release(&functions);
    arena_release(&arena);
}

/* Graphviz expands backslash escapes and HTML entities even inside quotes. */
static void add_dot_text(struct buffer *out, const char *text, size_t columns) {
    struct buffer safe = {0};
    text_add_safe(&safe, text);
    size_t length = text_fit(buffer_text(&safe), columns);
    for (const char *at = safe.items; at < safe.items + length; at++) {
        if (*at == '"' || *at == '\\')
            buffer_add_byte(out, '\\');
        if (*at == '&')
            buffer_add_text(out, "&amp;");
        else
            buffer_add_byte(out, *at);
    }
    if (length < safe.count)
        buffer_add_text(out, "...");
    VEC_FREE(safe);
}

static int nodes_heaviest_first(const void *left, const void *right) {
    const struct edge *a = left, *b = right;
    if ((a->caller == NOBODY) != (b->caller == NOBODY))
        return a->caller == NOBODY ? -1 : 1;
    if (a->weight != b->weight)
        return ORDER(b->weight, a->weight);
    if (a->callee != b->callee)
        return ORDER(a->callee, b->callee);
    return ORDER(a->caller, b->caller);
}

struct drawing {
    const struct sheet *sheet;
    enum figure metric;
    struct names functions; /* a node's number is that of its name */
    struct graph graph;     /* its edges are sorted by nodes_heaviest_first */
    int64_t *own;           /* by node: the metric of what it allocates itself */
    bool *is_shown;         /* by node */
};

static struct short_text amount_text(const struct drawing *drawing, int64_t amount) {
    return terminal_figure(drawing->metric, amount, drawing->sheet->difference != NULL);
}

/* The edge's weight as a share of the heaviest node's. The edge must have a weight. */
static double share_of(const struct drawing *drawing, const struct edge *edge) {
    return edge->weight / drawing->graph.edges.items[0].weight;
}

/* `total` is the edge from NOBODY to the node. */
static void add_dot_node(struct buffer *out, const struct drawing *drawing,
                         const struct edge *total) {
    uint32_t node = total->callee;
    int64_t amount = total->figures[drawing->metric];
    const char *hue = amount < 0 ? DOT_HUE_BLUE : DOT_HUE_RED;
    double saturation = 0.05 + 0.5 * share_of(drawing, total);
    buffer_printf(out, "  n%u [fillcolor=\"%s %.2f 1\", label=\"", node, hue, saturation);
    add_dot_text(out, names_text(&drawing->functions, node), DOT_NAME_COLUMNS);
    buffer_printf(out, "\\n%s", amount_text(drawing, amount).text);
    if (drawing->own[node])
        buffer_printf(out, " (itself %s)", amount_text(drawing, drawing->own[node]).text);
    buffer_add_text(out, "\"];\n");
}

/* Adds the heaviest nodes. Returns how many have any weight, shown or not. */
static size_t add_dot_nodes(struct buffer *out, struct drawing *drawing) {
    size_t count = 0;
    VEC_EACH (edge, drawing->graph.edges) {
        if (edge->caller != NOBODY || !edge->weight)
            continue;
        if (count < DOT_NODE_LIMIT) {
            drawing->is_shown[edge->callee] = true;
            add_dot_node(out, drawing, edge);
        }
        count++;
    }
    return count;
}

static void add_dot_arrows(struct buffer *out, const struct drawing *drawing) {
    VEC_EACH (edge, drawing->graph.edges) {
        if (!edge->weight || edge->caller == NOBODY || edge->callee == NOBODY)
            continue;
        if (!drawing->is_shown[edge->caller] || !drawing->is_shown[edge->callee])
            continue;
        double pen_width = 1 + 5 * share_of(drawing, edge);
        buffer_printf(out, "  n%u -> n%u [label=\" %s\", penwidth=%.1f];\n", edge->caller,
                      edge->callee, amount_text(drawing, edge->figures[drawing->metric]).text,
                      pen_width);
    }
}

static void add_dot_title(struct buffer *out, const struct drawing *drawing, struct arena *home,
                          size_t node_count) {
    const struct snapshot *snapshot = drawing->sheet->snapshot;
    buffer_add_text(out, "  label=\"");
    add_dot_text(out, text_or(snapshot->texts[TEXT_COMMAND], ""), DOT_COMMAND_COLUMNS);
    buffer_printf(out, "\\n%s %s", figure_table[drawing->metric].title,
                  terminal_amount(home, drawing->sheet, drawing->metric, snapshot->totals));
    if (node_count > DOT_NODE_LIMIT)
        buffer_printf(out, "; the %d largest of %zu functions", DOT_NODE_LIMIT, node_count);
    if (snapshot->warnings.count)
        buffer_add_text(out, "; not exact");
    buffer_add_text(out, "\";\n");
}

void export_dot(struct buffer *out, const struct sheet *sheet, const struct view *view) {
    const struct snapshot *snapshot = sheet->snapshot;
    struct arena arena = {0};
    struct drawing drawing = {.sheet = sheet, .metric = view->metric};
    const char **names = export_frame_names(&arena, snapshot);
    uint32_t *nodes = ARENA_NEW(&arena, uint32_t, snapshot->frames.count);
    for (size_t id = 0; id < snapshot->frames.count; id++)
        nodes[id] = names_id(&drawing.functions, &arena, names[id]);
    drawing.graph = graph_of(snapshot, nodes, view->metric);
    drawing.own = ARENA_NEW(&arena, int64_t, drawing.functions.list.count);
    drawing.is_shown = ARENA_NEW(&arena, bool, drawing.functions.list.count);
    VEC_EACH (edge, drawing.graph.edges)
        if (edge->callee == NOBODY)
            drawing.own[edge->caller] = edge->figures[view->metric];
    VEC_SORT(drawing.graph.edges, nodes_heaviest_first);
    buffer_add_text(out, "digraph heap {\n  graph [fontname=\"sans-serif\", labelloc=t];\n"
                         "  node [shape=box, style=\"filled,rounded\", fontname=\"sans-serif\"];\n"
                         "  edge [fontname=\"sans-serif\", fontsize=10, color=gray40];\n");
    size_t node_count = add_dot_nodes(out, &drawing);
    add_dot_arrows(out, &drawing);
    add_dot_title(out, &drawing, &arena, node_count);
    buffer_add_text(out, "}\n");
    graph_release(&drawing.graph);
    names_release(&drawing.functions);
    arena_release(&arena);
}
