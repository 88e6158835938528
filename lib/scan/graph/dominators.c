/* The Semi-NCA algorithm (Georgiadis, "Linear-Time Algorithms for Dominators and Related
 * Problems"). Blocks are numbered from 1 in depth-first order; 0 is a vertex that stands for all
 * roots.
 *
 * A vertex's semidominator is the lowest vertex from which a path leads to it through higher ones
 * only. Those are found from the highest vertex down, in a forest with compressed paths. Its
 * dominator is then its nearest ancestor, in the tree of dominators so far, that is no higher than
 * that.
 *
 * Invariant: a vertex's dominator is an ancestor in the depth-first tree, and so has a lower
 * number. Nothing recurses, since a list may be millions of blocks long. */
#include "scan/graph/dominators.h"

#include <sys/param.h>

struct solver {
    const struct graph *graph;
    uint32_t count;    /* of vertices */
    uint32_t *numbers; /* by block; all others are by vertex */
    uint32_t *parents; /* in the depth-first tree, and in the end their dominators */
    uint32_t *semis, *lowest, *ancestors;
    uint32_t *ends, *sources; /* where the edges to each vertex end, in the list of their sources */
};

static bool surely_owns(const struct edge *edge) {
    return edge_has_block(edge) && edge->ownership == OWNS_SURELY;
}

/* Until their time comes, `semis` has each vertex's block and `lowest` its next edge. */
static uint32_t visit(struct solver *solver, uint32_t block, uint32_t parent) {
    uint32_t vertex = solver->numbers[block] = solver->count++;
    solver->parents[vertex] = parent;
    solver->semis[vertex] = block;
    solver->lowest[vertex] = solver->graph->first_edges[block];
    return vertex;
}

static void number_from(struct solver *solver, uint32_t entry) {
    const struct graph *graph = solver->graph;
    for (uint32_t vertex = visit(solver, entry, 0); vertex;) {
        if (solver->lowest[vertex] == graph->first_edges[solver->semis[vertex] + 1]) {
            vertex = solver->parents[vertex];
            continue;
        }
        const struct edge *edge = &graph->edges[solver->lowest[vertex]++];
        if (surely_owns(edge) && !solver->numbers[edge->to])
            vertex = visit(solver, edge->to, vertex);
    }
}

static inline uint32_t owned_ahead(const struct graph *graph, const struct edge *edge,
                                   size_t distance) {
    uint32_t block = graph_block_ahead(graph, edge, distance);
    return block && edge[distance].ownership == OWNS_SURELY ? block : 0;
}

/* Counts the edges that are not the tree's, or with `sources` lists them. Most heaps have few. */
static void pass_over_edges(struct solver *solver) {
    /* In edges. A block's number is fetched first, and then what that number leads to. */
    enum { NUMBER_AHEAD = 32, VERTEX_AHEAD = 16 };
    for (uint32_t block = 0; block < solver->graph->blocks.count; block++) {
        uint32_t from = solver->numbers[block];
        GRAPH_EACH_EDGE (edge, solver->graph, block) {
            uint32_t later = owned_ahead(solver->graph, edge, NUMBER_AHEAD);
            uint32_t soon = owned_ahead(solver->graph, edge, VERTEX_AHEAD);
            __builtin_prefetch(&solver->numbers[later]);
            if (soon) {
                __builtin_prefetch(&solver->parents[solver->numbers[soon]]);
                __builtin_prefetch(&solver->ends[solver->numbers[soon]]);
            }
            if (!from || !surely_owns(edge))
                continue;
            uint32_t to = solver->numbers[edge->to];
            if (to == from || solver->parents[to] == from)
                continue;
            if (solver->sources)
                solver->sources[solver->ends[to]] = from;
            solver->ends[to]++;
        }
    }
}

static void list_sources(struct solver *solver) {
    pass_over_edges(solver);
    uint32_t total = 0;
    for (uint32_t vertex = 0; vertex < solver->count; vertex++) {
        uint32_t own = solver->ends[vertex];
        solver->ends[vertex] = total;
        total += own;
    }
    solver->sources = must_calloc(total, sizeof *solver->sources);
    if (total)
        pass_over_edges(solver);
}

/* The lowest semidominator on the way up from `vertex`, among the vertices above `limit`. On the
 * way up it turns the links round, to find its way back down. */
static uint32_t lowest_above(struct solver *solver, uint32_t vertex, uint32_t limit) {
    uint32_t *ancestors = solver->ancestors, *lowest = solver->lowest, below = 0;
    while (ancestors[vertex] > limit) {
        uint32_t next = ancestors[vertex];
        ancestors[vertex] = below;
        below = vertex;
        vertex = next;
    }
    while (below) {
        uint32_t next = ancestors[below];
        ancestors[below] = ancestors[vertex];
        lowest[below] = MIN(lowest[vertex], lowest[below]);
        vertex = below;
        below = next;
    }
    return lowest[vertex];
}

static void find_semidominators(struct solver *solver, const uint32_t *entries,
                                size_t entry_count) {
    for (uint32_t vertex = 0; vertex < solver->count; vertex++)
        solver->semis[vertex] = solver->ancestors[vertex] = solver->parents[vertex];
    for (size_t i = 0; i < entry_count; i++)
        solver->semis[solver->numbers[entries[i]]] = 0;
    for (uint32_t vertex = solver->count - 1; vertex; vertex--) {
        uint32_t semi = solver->semis[vertex];
        for (uint32_t at = solver->ends[vertex - 1]; at < solver->ends[vertex]; at++) {
            uint32_t from = solver->sources[at];
            if (from >= vertex)
                from = lowest_above(solver, from, vertex);
            semi = MIN(from, semi);
        }
        solver->semis[vertex] = solver->lowest[vertex] = semi;
    }
}

/* Walking up one by one would take quadratic time on a long list that is also pointed into. So each
 * vertex has a second link, in `ancestors`, that skips as the digits of a skew-binary number do. */
static void find_dominators(struct solver *solver) {
    uint32_t *dominators = solver->parents, *skips = solver->ancestors, *depths = solver->lowest;
    skips[0] = depths[0] = 0;
    for (uint32_t vertex = 1; vertex < solver->count; vertex++) {
        uint32_t up = dominators[vertex], semi = solver->semis[vertex];
        while (up > semi)
            up = skips[up] > semi ? skips[up] : dominators[up];
        dominators[vertex] = up;
        depths[vertex] = depths[up] + 1;
        uint32_t skip = skips[up];
        bool are_skips_equal = depths[up] - depths[skip] == depths[skip] - depths[skips[skip]];
        skips[vertex] = are_skips_equal ? skips[skip] : up;
    }
}

uint32_t *dominators_find(const struct graph *graph, const uint32_t *entries, size_t entry_count) {
    struct solver solver = {.graph = graph, .count = 1};
    uint32_t **arrays[] = {&solver.numbers, &solver.parents,   &solver.semis,
                           &solver.lowest,  &solver.ancestors, &solver.ends};
    for (size_t i = 0; i < COUNT_OF(arrays); i++)
        *arrays[i] = must_calloc(graph->blocks.count + 1, sizeof(uint32_t));
    for (size_t i = 0; i < entry_count; i++)
        if (!solver.numbers[entries[i]])
            number_from(&solver, entries[i]);
    list_sources(&solver);
    find_semidominators(&solver, entries, entry_count);
    find_dominators(&solver);

    uint32_t *blocks = solver.semis, *result = solver.numbers;
    for (uint32_t block = 0; block < graph->blocks.count; block++)
        blocks[solver.numbers[block]] = block;
    blocks[0] = ALL_ROOTS;
    for (uint32_t block = 0; block < graph->blocks.count; block++)
        result[block] = result[block] ? blocks[solver.parents[result[block]]] : NO_PATH;
    for (size_t i = 1; i < COUNT_OF(arrays); i++)
        free(*arrays[i]);
    free(solver.sources);
    return result;
}
