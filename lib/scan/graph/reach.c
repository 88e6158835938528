/* Mark and sweep, with no sweep. Whatever the roots lead to is reached, and the rest is lost.
 *
 * A lost block is lost "indirectly" if another lost block leads to it, so that freeing the directly
 * lost ones properly would free them all. The lost blocks are taken in order of address:
 *
 *     A -> B -> C,  D -> A,  E <-> F      A is direct until D turns out to lead it;
 *                                         so D and E are direct, and A, B, C and F indirect
 *
 * Invariant: every indirectly lost block can be reached from a directly lost one. */
#include "scan/graph/reach.h"

struct marker {
    const struct graph *graph;
    uint8_t *reaches;
    VEC(uint32_t) pending;
    uint32_t *leaders; /* by indirectly lost block: the one that was leading when it was met */
};

/* Gives `reach` to all that the pending blocks lead to, but never to `leader`. */
static void spread(struct marker *marker, enum reach reach, uint32_t leader) {
    uint8_t *reaches = marker->reaches;
    while (marker->pending.count) {
        uint32_t from = marker->pending.items[--marker->pending.count];
        GRAPH_EACH_EDGE (edge, marker->graph, from) {
            uint32_t to = edge->to;
            if (!edge_has_block(edge) || to == leader || reaches[to] == REACH_ROOTED ||
                reaches[to] == REACH_LOST_INDIRECTLY)
                continue;
            if (reaches[to] == REACH_UNKNOWN)
                VEC_PUSH(marker->pending, to);
            if (reach == REACH_LOST_INDIRECTLY)
                marker->leaders[to] = leader;
            reaches[to] = reach;
        }
    }
}

static void mark(struct marker *marker) {
    VEC_EACH (root, marker->graph->roots) {
        if (marker->reaches[root->to] == REACH_UNKNOWN) {
            marker->reaches[root->to] = REACH_ROOTED;
            VEC_PUSH(marker->pending, root->to);
        }
    }
    spread(marker, REACH_ROOTED, NO_BLOCK);
    /* Each lost block leads what it points to, until another turns out to lead it. So of a lost
     * cycle, one block is lost directly. */
    for (uint32_t block = 0; block < marker->graph->blocks.count; block++) {
        if (marker->reaches[block] == REACH_UNKNOWN) {
            marker->reaches[block] = REACH_LOST_DIRECTLY;
            VEC_PUSH(marker->pending, block);
            spread(marker, REACH_LOST_INDIRECTLY, block);
        }
    }
}

/* A leader may have turned out to be led in its turn. Shortens the chain as it follows it. */
static uint32_t direct_leader_of(struct marker *marker, uint32_t block) {
    uint32_t *leaders = marker->leaders, top = leaders[block];
    while (marker->reaches[top] == REACH_LOST_INDIRECTLY)
        top = leaders[top];
    for (uint32_t next; block != top; block = next) {
        next = leaders[block];
        leaders[block] = top;
    }
    return top;
}

static void add_to_group(struct snapshot *snapshot, struct index *groups,
                         const struct graph_block *leader, const struct graph_block *block) {
    uint64_t hash = hash_mix(hash_mix(0, leader->stack), block->stack);
    INDEX_EACH (id, groups, hash) {
        struct lost_group *group = &snapshot->lost_groups.items[id];
        if (group->leader == leader->stack && group->stack == block->stack) {
            group->bytes += (int64_t)block->size;
            group->blocks++;
            return;
        }
    }
    index_add(groups, hash, (uint32_t)snapshot->lost_groups.count);
    VEC_PUSH(snapshot->lost_groups, (struct lost_group){.leader = leader->stack,
                                                        .stack = block->stack,
                                                        .bytes = (int64_t)block->size,
                                                        .blocks = 1});
}

uint8_t *reach_count(const struct graph *graph, struct snapshot *snapshot) {
    struct marker marker = {.graph = graph,
                            .reaches = must_calloc(graph->blocks.count, 1),
                            .leaders = must_calloc(graph->blocks.count, sizeof(uint32_t))};
    struct index groups = {0};
    mark(&marker);
    for (uint32_t number = 0; number < graph->blocks.count; number++) {
        if (marker.reaches[number] == REACH_ROOTED)
            continue;
        const struct graph_block *block = &graph->blocks.items[number];
        int64_t *figures = snapshot->stacks.items[block->stack].figures;
        figures[UNREACHABLE_BYTES] += (int64_t)block->size;
        figures[UNREACHABLE_BLOCKS]++;
        if (marker.reaches[number] == REACH_LOST_DIRECTLY)
            continue;
        figures[INDIRECT_BYTES] += (int64_t)block->size;
        figures[INDIRECT_BLOCKS]++;
        add_to_group(snapshot, &groups, &graph->blocks.items[direct_leader_of(&marker, number)],
                     block);
    }
    snapshot->has_figures |= LEAK_FIGURES;
    snapshot_sum(snapshot);
    index_release(&groups);
    free(marker.leaders);
    VEC_FREE(marker.pending);
    return marker.reaches;
}
