/* random_graph.h: seeded heaps of a few blocks, built from their memory as a scan builds them,
 * beside a matrix of their edges. */
#pragma once
#include "scan/graph/graph.h"
#include "tests/unit/unit.h"

enum { BLOCKS = 60, ROOT = BLOCKS };

struct random_graph {
    struct graph graph; /* block N has stack N */
    bool points_to[BLOCKS + 1][BLOCKS + 1], leads_to[BLOCKS + 1][BLOCKS + 1];
};

/* Mostly a pointer into a block; at times one just past it, which keeps nothing. */
static inline uint64_t random_word(struct random_graph *random, size_t from, uint64_t *seed) {
    size_t to = random_below(seed, BLOCKS);
    uint64_t address = random->graph.addresses.items[to],
             size = random->graph.blocks.items[to].size;
    if (!random_below(seed, 5))
        return address + size + !size;
    random->points_to[from][to] = random->leads_to[from][to] = true;
    return address + (size ? random_below(seed, size) : 0);
}

static inline void random_graph_make(struct random_graph *random, uint64_t seed) {
    const uint64_t start = 1 << 20;
    struct graph *graph = &random->graph;
    uint64_t end = start;
    for (uint32_t i = 0; i < BLOCKS; i++) {
        uint64_t size = random_below(&seed, 1ULL << (3 + random_below(&seed, 15)));
        assert_true(graph_add_block(graph, (struct placed_block){end, size, i}));
        end = (end + size + 9 + random_below(&seed, 1ULL << random_below(&seed, 18))) & -8ULL;
    }
    graph_end_blocks(graph);
    uint64_t *memory = must_calloc((end - start) / 8, 8), most_words = 2 + random_below(&seed, 3);
    for (size_t i = 0; i < BLOCKS; i++) {
        uint64_t *words = memory + (graph->addresses.items[i] - start) / 8,
                 count = graph->blocks.items[i].size / 8;
        for (uint64_t left = count ? random_below(&seed, most_words) : 0; left; left--) {
            uint64_t *word = &words[random_below(&seed, count)];
            *word = *word ? *word : random_word(random, i, &seed);
        }
    }
    for (uint64_t left = random_below(&seed, 4); left; left--)
        graph_add_root(graph, 8, random_word(random, ROOT, &seed));
    struct pointer_map map = {0};
    pointer_map_add(&map, start, memory, (end - start) / 8);
    assert_true(
        graph_add_edges(graph, &map, &(struct layout){&(struct area){start, end}, 1}, NULL));
    pointer_map_release(&map);
    free(memory);
    for (size_t via = 0; via < BLOCKS; via++)
        for (size_t from = 0; from <= ROOT; from++)
            for (size_t to = 0; to < BLOCKS; to++)
                random->leads_to[from][to] |=
                    random->leads_to[from][via] && random->leads_to[via][to];
}
