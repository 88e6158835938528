/* Dominators and cycles, against their definitions on seeded random graphs. */
#include "scan/graph/dominators.h"
#include "scan/graph/cycles.h"
#include "tests/unit/random_graph.h"

static void visit(const struct random_graph *random, size_t from, size_t barred, bool *is_reached) {
    for (size_t to = 0; to < BLOCKS; to++) {
        if (random->points_to[from][to] && to != barred && !is_reached[to]) {
            is_reached[to] = true;
            visit(random, to, barred, is_reached);
        }
    }
}

/* Of the blocks without which `block` cannot be reached, the one that all the others dominate too.
 */
static uint32_t naive_dominator(const struct random_graph *random, bool without[BLOCKS][BLOCKS],
                                size_t block) {
    uint32_t nearest = random->leads_to[ROOT][block] ? ALL_ROOTS : NO_PATH;
    for (uint32_t other = 0; other < BLOCKS && nearest != NO_PATH; other++)
        if (other != block && !without[other][block] &&
            (nearest == ALL_ROOTS || !without[nearest][other]))
            nearest = other;
    return nearest;
}

TEST(a_dominator_is_the_nearest_block_that_every_path_goes_through) {
    size_t far_dominators = 0;
    for (uint64_t seed = 0; seed < 500; seed++) {
        struct random_graph random = {0};
        random_graph_make(&random, seed);
        bool without[BLOCKS][BLOCKS] = {0};
        uint32_t entries[BLOCKS];
        size_t entry_count = 0;
        for (uint32_t block = 0; block < BLOCKS; block++) {
            visit(&random, ROOT, block, without[block]);
            if (random.points_to[ROOT][block])
                entries[entry_count++] = block;
        }
        uint32_t *dominators = dominators_find(&random.graph, entries, entry_count);
        for (size_t block = 0; block < BLOCKS; block++) {
            assert_int_equal(dominators[block], naive_dominator(&random, without, block));
            far_dominators +=
                dominators[block] < BLOCKS && !random.points_to[dominators[block]][block];
        }
        free(dominators);
        graph_release(&random.graph);
    }
    assert_true(far_dominators > 20);
}

static bool heads_a_lost_cycle(const struct random_graph *random, size_t block) {
    bool is_on_cycle = false, is_held = random->leads_to[ROOT][block];
    for (size_t other = 0; other < BLOCKS; other++) {
        is_on_cycle |=
            other != block && random->leads_to[block][other] && random->leads_to[other][block];
        is_held |=
            other != block && random->leads_to[other][block] && !random->leads_to[block][other];
    }
    return is_on_cycle && !is_held;
}

TEST(a_cycle_is_blocks_that_lead_to_each_other_and_that_nothing_else_leads_to) {
    size_t found = 0;
    for (uint64_t seed = 0; seed < 2000; seed++) {
        struct random_graph random = {0};
        random_graph_make(&random, seed);
        uint8_t is_held[BLOCKS];
        for (size_t block = 0; block < BLOCKS; block++)
            is_held[block] = random.leads_to[ROOT][block];
        struct cycles cycles = cycles_find(&random.graph, is_held);
        bool is_member[BLOCKS] = {0};
        size_t first = 0;
        VEC_EACH (end, cycles.ends) {
            for (size_t i = first; i < *end; i++) {
                uint32_t member = cycles.members.items[i], head = cycles.members.items[first];
                assert_true(random.leads_to[member][head] && random.leads_to[head][member]);
                is_member[member] = *end - first > 1;
            }
            found += *end - first > 1;
            first = *end;
        }
        for (size_t block = 0; block < BLOCKS; block++)
            assert_int_equal(is_member[block], heads_a_lost_cycle(&random, block));
        VEC_FREE(cycles.members);
        VEC_FREE(cycles.ends);
        graph_release(&random.graph);
    }
    assert_true(found > 20);
}

RUN_TESTS(
    cmocka_unit_test(a_dominator_is_the_nearest_block_that_every_path_goes_through),
    cmocka_unit_test(a_cycle_is_blocks_that_lead_to_each_other_and_that_nothing_else_leads_to))
