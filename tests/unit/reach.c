/* Reachability, against the transitive closure of seeded random graphs. Each block has a stack of
 * its own, so the snapshot's figures say what became of it. */
#include "inspect/reach.h"
#include "tests/unit/unit.h"

enum { BLOCKS = 60, ROOT = BLOCKS };

struct graph {
    struct reach *reach;
    bool points_to[BLOCKS + 1][BLOCKS + 1], leads_to[BLOCKS + 1][BLOCKS + 1];
};

/* Mostly a pointer into a block; at times one just past it, which keeps nothing. */
static uint64_t random_word(struct graph *graph, size_t from, uint64_t *seed) {
    size_t to = random_below(seed, BLOCKS);
    const struct reach_block *block = &graph->reach->blocks.items[to];
    if (!random_below(seed, 5))
        return block->address + block->size + !block->size;
    graph->points_to[from][to] = graph->leads_to[from][to] = true;
    return block->address + (block->size ? random_below(seed, block->size) : 0);
}

static void make_graph(struct graph *graph, uint64_t seed) {
    struct reach *reach = graph->reach = must_calloc(1, sizeof *reach);
    for (uint64_t i = 0, address = 1 << 20; i < BLOCKS; i++) {
        uint64_t size = random_below(&seed, 1ULL << random_below(&seed, 19));
        VEC_PUSH(reach->blocks, (struct reach_block){address, size, .stack = i});
        address += size + 2 + random_below(&seed, 1ULL << random_below(&seed, 18));
    }
    uint64_t most_words = 2 + random_below(&seed, 3);
    for (size_t i = 0; i < BLOCKS; i++) {
        reach->blocks.items[i].first_word = reach->words.count;
        for (uint64_t left = random_below(&seed, most_words); left; left--)
            VEC_PUSH(reach->words, random_word(graph, i, &seed));
    }
    for (uint64_t left = random_below(&seed, 4); left; left--)
        VEC_PUSH(reach->roots, random_word(graph, ROOT, &seed));
    for (size_t via = 0; via < BLOCKS; via++)
        for (size_t from = 0; from <= ROOT; from++)
            for (size_t to = 0; to < BLOCKS; to++)
                graph->leads_to[from][to] |= graph->leads_to[from][via] && graph->leads_to[via][to];
}

TEST(blocks_that_no_root_leads_to_are_lost_and_the_direct_ones_lead_to_the_rest) {
    size_t cycles = 0;
    for (uint64_t seed = 0; seed < 200; seed++) {
        struct graph graph = {0};
        make_graph(&graph, seed);
        struct snapshot *snapshot = snapshot_new();
        bool is_direct[BLOCKS];
        for (size_t i = 0; i < BLOCKS; i++)
            snapshot_add_stack(snapshot, NULL, 0);
        reach_count(graph.reach, snapshot);
        for (size_t i = 0; i < BLOCKS; i++) {
            const int64_t *figures = snapshot->stacks.items[i].figures;
            assert_int_equal(figures[UNREACHABLE_BLOCKS], !graph.leads_to[ROOT][i]);
            is_direct[i] = figures[UNREACHABLE_BLOCKS] && !figures[INDIRECT_BLOCKS];
            cycles += is_direct[i] && graph.leads_to[i][i];
        }
        for (size_t i = 0; i < BLOCKS; i++) {
            bool is_led = false;
            for (size_t other = 0; other < BLOCKS; other++) {
                is_led |= is_direct[other] && graph.leads_to[other][i];
                if (is_direct[i] && graph.points_to[other][i])
                    assert_true(graph.leads_to[i][other]); /* only its own cycle points to it */
            }
            assert_true(graph.leads_to[ROOT][i] || is_direct[i] || is_led);
        }
        int64_t grouped = 0;
        VEC_EACH (group, snapshot->lost_groups) {
            assert_true(is_direct[group->leader] && graph.leads_to[group->leader][group->stack]);
            grouped += group->blocks;
        }
        snapshot_sum(snapshot);
        assert_int_equal(grouped, snapshot->totals[INDIRECT_BLOCKS]);
        snapshot_free(snapshot);
    }
    assert_true(cycles > 20);
}

RUN_TESTS(
    cmocka_unit_test(blocks_that_no_root_leads_to_are_lost_and_the_direct_ones_lead_to_the_rest))
