/* Tarjan's strongly connected components, without recursion. Blocks are numbered as a depth-first
 * search meets them, and each learns the lowest number that it leads back to. One that leads back
 * to none before itself closes a component: it, and all that were met since and are still open.
 *
 * Invariant: an open block's mark is at most its number, and a closed block's is CLOSED plus its
 * component, which is higher than any number. */
#include "scan/graph/cycles.h"

#define CLOSED (1U << 31)

struct visit {
    uint32_t block, number, next_edge;
};

struct finder {
    const struct graph *graph;
    const uint8_t *is_held;
    uint32_t *marks; /* by block; 0 until it is met */
    uint32_t met;
    VEC(struct visit) path;
    VEC(uint32_t) open;
    VEC(bool) is_wanted; /* by component: it has a cycle, and as yet no edge from another */
    struct cycles found; /* each that has a cycle */
};

static bool counts(const struct finder *finder, const struct edge *edge) {
    return edge_has_block(edge) && edge->ownership == OWNS_SURELY && !finder->is_held[edge->to];
}

static void meet(struct finder *finder, uint32_t block) {
    finder->marks[block] = ++finder->met;
    VEC_PUSH(finder->path, (struct visit){.block = block,
                                          .number = finder->met,
                                          .next_edge = finder->graph->first_edges[block]});
    VEC_PUSH(finder->open, block);
}

static void close_component(struct finder *finder, uint32_t first) {
    bool is_cycle = finder->open.items[finder->open.count - 1] != first;
    GRAPH_EACH_EDGE (edge, finder->graph, first)
        is_cycle |= edge->to == first && counts(finder, edge);
    for (uint32_t block = NO_BLOCK; block != first;) {
        block = finder->open.items[--finder->open.count];
        finder->marks[block] = CLOSED + (uint32_t)finder->is_wanted.count;
        if (is_cycle)
            VEC_PUSH(finder->found.members, block);
    }
    if (is_cycle)
        VEC_PUSH(finder->found.ends, finder->found.members.count);
    VEC_PUSH(finder->is_wanted, is_cycle);
}

static void search_from(struct finder *finder, uint32_t start) {
    uint32_t *marks = finder->marks;
    for (meet(finder, start); finder->path.count;) {
        struct visit *visit = &finder->path.items[finder->path.count - 1];
        if (visit->next_edge == finder->graph->first_edges[visit->block + 1]) {
            finder->path.count--;
            if (marks[visit->block] == visit->number)
                close_component(finder, visit->block);
            continue;
        }
        const struct edge *edge = &finder->graph->edges[visit->next_edge];
        if (counts(finder, edge) && !marks[edge->to]) {
            meet(finder, edge->to); /* and then back to this edge */
            continue;
        }
        visit->next_edge++;
        if (counts(finder, edge) && marks[edge->to] >= CLOSED)
            finder->is_wanted.items[marks[edge->to] - CLOSED] = false;
        else if (counts(finder, edge) && marks[edge->to] < marks[visit->block])
            marks[visit->block] = marks[edge->to];
    }
}

struct cycles cycles_find(const struct graph *graph, const uint8_t *is_held) {
    struct finder finder = {.graph = graph,
                            .is_held = is_held,
                            .marks = must_calloc(graph->blocks.count, sizeof(uint32_t))};
    VEC_RESERVE(finder.is_wanted, 1);
    for (uint32_t block = 0; block < graph->blocks.count; block++)
        if (!is_held[block] && !finder.marks[block])
            search_from(&finder, block);
    struct cycles wanted = {0};
    size_t start = 0;
    VEC_EACH (end, finder.found.ends) {
        if (finder.is_wanted.items[finder.marks[finder.found.members.items[start]] - CLOSED]) {
            while (start < *end)
                VEC_PUSH(wanted.members, finder.found.members.items[start++]);
            VEC_PUSH(wanted.ends, wanted.members.count);
        }
        start = *end;
    }
    free(finder.marks);
    VEC_FREE(finder.path);
    VEC_FREE(finder.open);
    VEC_FREE(finder.is_wanted);
    VEC_FREE(finder.found.members);
    VEC_FREE(finder.found.ends);
    return wanted;
}
