#include "scan/graph/kinds.h"

#include <sys/param.h>

static bool is_small_size(const struct graph *graph, struct stack_kinds given, uint32_t block) {
    const struct graph_block *known = &graph->blocks.items[block];
    return given.are_sizes && given.are_sizes[known->stack] && known->size <= STRUCT_WORDS * 8;
}

/* Which of the block's first two words are pointers. */
static unsigned variety_of(const struct graph *graph, uint32_t block) {
    unsigned variety = 0, place = 0;
    GRAPH_EACH_EDGE (edge, graph, block) {
        place += edge->gap;
        if (place >= 2)
            break;
        variety |= 1U << place;
    }
    return variety;
}

/* A size has several varieties, so that strings and a table's nodes do not blur the patterns of a
 * list's nodes that are as large. */
static uint64_t kind_number(const struct graph *graph, struct stack_kinds given, uint32_t block) {
    const struct edge *first = &graph->edges[graph->first_edges[block]];
    if (graph->first_edges[block] != graph->first_edges[block + 1] && first->to == TO_MODULE)
        return ((uint64_t)given.count + first->into) * VARIETIES;
    uint64_t number = (uint64_t)given.of_stacks[graph->blocks.items[block].stack] * VARIETIES;
    return is_small_size(graph, given, block) ? number + variety_of(graph, block) : number;
}

struct kinds kinds_sort(const struct graph *graph, struct stack_kinds given) {
    size_t count = MIN(VARIETIES * (given.count + graph->tables.count + 1), KIND_LIMIT);
    struct kinds kinds = {.items = must_calloc(count, sizeof *kinds.items),
                          .of_blocks =
                              must_calloc(graph->blocks.count + 1, sizeof *kinds.of_blocks)};
    for (uint32_t block = 0; block < graph->blocks.count; block++) {
        uint32_t number = (uint32_t)(kind_number(graph, given, block) % count);
        uint64_t size = graph->blocks.items[block].size;
        struct kind *kind = &kinds.items[number];
        kind->blocks++;
        kind->is_large = size > STRUCT_WORDS * 8;
        if (is_small_size(graph, given, block)) {
            kind->may_be_text = number / VARIETIES < given.count && number % VARIETIES == 0;
            if (!kind->padded_words || size / 8 < kind->padded_words)
                kind->padded_words = (uint8_t)(size / 8);
        }
        kinds.of_blocks[block] = kind->is_large ? number | IS_LARGE : number;
    }
    return kinds;
}

/* Rather than leave a splinter, malloc now and then hands out a block of the next size. One that a
 * structure's usual link leads to is a member like the others. */
void kinds_adopt_rounded_members(struct kinds *kinds, struct graph *graph) {
    graph->are_rounded = must_calloc(graph->blocks.count / 8 + 1, 1);
    VEC(uint32_t) pending = {0};
    for (uint32_t first = 0; first < graph->blocks.count; first++) {
        uint32_t number = kinds->of_blocks[first];
        const struct kind *kind = kinds_at(kinds, number);
        if (!kind->padded_words || !kind->usual_links || kind->blocks < POPULOUS_BLOCKS)
            continue;
        VEC_PUSH(pending, first);
        while (pending.count) {
            uint32_t block = pending.items[--pending.count];
            uint64_t place = 0;
            GRAPH_EACH_EDGE (edge, graph, block) {
                place += edge->gap;
                if (place >= kind->padded_words || !(kind->usual_links >> place & 1) ||
                    !edge_has_block(edge) || edge->into ||
                    kinds_at(kinds, kinds->of_blocks[edge->to])->padded_words !=
                        kind->padded_words + SPLINTER_BYTES / 8)
                    continue;
                kinds->of_blocks[edge->to] = number;
                graph->are_rounded[edge->to / 8] |= 1 << edge->to % 8;
                VEC_PUSH(pending, edge->to);
            }
        }
    }
    VEC_FREE(pending);
}

void kinds_release(struct kinds *kinds) {
    free(kinds->items);
    free(kinds->of_blocks);
}
