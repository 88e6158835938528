/* The exports that are call graphs: callgrind and Graphviz. */
#include "report/export/export.h"

#include "formats/massif_write.h"
#include "report/text/terminal.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { DOT_NODE_LIMIT = 80, DOT_NAME_COLUMNS = 60 };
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
    text_add_safe(out, snapshot->texts[TEXT_COMMAND] ? snapshot->texts[TEXT_COMMAND] : "(unknown)");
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
        add_position(out, "\nfl", &files, &arena, caller->file ? caller->file : "???");
        add_position(out, "fn", &functions, &arena, names[edge->caller]);
        if (edge->callee != NOBODY) {
            const struct frame *callee = &snapshot->frames.items[edge->callee];
            add_position(out, "cfi", &files, &arena, callee->file ? callee->file : "???");
            add_position(out, "cfn", &functions, &arena, names[edge->callee]);
            /* With 0 calls, callgrind_annotate would book the cost as the caller's own. */
            buffer_printf(out, "calls=%" PRId64 " %u\n",
                          edge->figures[ALLOCATED_BLOCKS] ? edge->figures[ALLOCATED_BLOCKS] : 1,
                          callee->line);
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
        buffer_add_text(out, *at == '"' || *at == '\\' ? "\\" : "");
        buffer_add(out, *at == '&' ? "&amp;" : at, *at == '&' ? 5 : 1);
    }
    buffer_add_text(out, length < safe.count ? "..." : "");
    VEC_FREE(safe);
}

static int nodes_heaviest_first(const void *left, const void *right) {
    const struct edge *a = left, *b = right;
    if ((a->caller == NOBODY) != (b->caller == NOBODY))
        return a->caller == NOBODY ? -1 : 1;
    return a->weight != b->weight ? ORDER(b->weight, a->weight)
                                  : ORDER((uint64_t)a->callee << 32 | a->caller,
                                          (uint64_t)b->callee << 32 | b->caller);
}

void export_dot(struct buffer *out, const struct sheet *sheet, const struct view *view) {
    const struct snapshot *snapshot = sheet->snapshot;
    struct arena arena = {0};
    struct names functions = {0};
    const char **names = export_frame_names(&arena, snapshot);
    uint32_t *nodes = ARENA_NEW(&arena, uint32_t, snapshot->frames.count);
    for (size_t id = 0; id < snapshot->frames.count; id++)
        nodes[id] = names_id(&functions, &arena, names[id]);
    enum figure metric = view->metric;
    struct graph graph = graph_of(snapshot, nodes, metric);
    int64_t *own = ARENA_NEW(&arena, int64_t, functions.list.count);
    bool *is_shown = ARENA_NEW(&arena, bool, functions.list.count), sign = sheet->difference;
    VEC_EACH (edge, graph.edges)
        if (edge->callee == NOBODY)
            own[edge->caller] = edge->figures[metric];
    VEC_SORT(graph.edges, nodes_heaviest_first);
    buffer_add_text(out, "digraph heap {\n  graph [fontname=\"sans-serif\", labelloc=t];\n"
                         "  node [shape=box, style=\"filled,rounded\", fontname=\"sans-serif\"];\n"
                         "  edge [fontname=\"sans-serif\", fontsize=10, color=gray40];\n");
    size_t count = 0;
    VEC_EACH (edge, graph.edges) {
        double share = edge->weight ? edge->weight / graph.edges.items[0].weight : 0;
        struct short_text amount = terminal_figure(metric, edge->figures[metric], sign);
        if (edge->caller == NOBODY && edge->weight && count++ < DOT_NODE_LIMIT) {
            is_shown[edge->callee] = true;
            buffer_printf(out, "  n%u [fillcolor=\"%s %.2f 1\", label=\"", edge->callee,
                          edge->figures[metric] < 0 ? "0.58" : "0.04", 0.05 + 0.5 * share);
            add_dot_text(out, names_text(&functions, edge->callee), DOT_NAME_COLUMNS);
            buffer_printf(out, "\\n%s", amount.text);
            if (own[edge->callee])
                buffer_printf(out, " (itself %s)",
                              terminal_figure(metric, own[edge->callee], sign).text);
            buffer_add_text(out, "\"];\n");
        } else if (edge->weight && edge->caller != NOBODY && edge->callee != NOBODY &&
                   is_shown[edge->caller] && is_shown[edge->callee]) {
            buffer_printf(out, "  n%u -> n%u [label=\" %s\", penwidth=%.1f];\n", edge->caller,
                          edge->callee, amount.text, 1 + 5 * share);
        }
    }
    buffer_add_text(out, "  label=\"");
    add_dot_text(out, snapshot->texts[TEXT_COMMAND] ? snapshot->texts[TEXT_COMMAND] : "", 100);
    buffer_printf(out, "\\n%s %s", figure_table[metric].title,
                  terminal_amount(&arena, sheet, metric, snapshot->totals));
    if (count > DOT_NODE_LIMIT)
        buffer_printf(out, "; the %d largest of %zu functions", DOT_NODE_LIMIT, count);
    buffer_add_text(out, snapshot->warnings.count ? "; not exact\";\n}\n" : "\";\n}\n");
    graph_release(&graph);
    names_release(&functions);
    arena_release(&arena);
}
