/* Reachability, against the transitive closure of seeded random graphs. Each block has a stack of
 * its own, so the snapshot's figures say what became of it. */
#include "scan/graph/reach.h"
#include "tests/unit/random_graph.h"

TEST(blocks_that_no_root_leads_to_are_lost_and_the_direct_ones_lead_to_the_rest) {
    size_t cycles = 0;
    for (uint64_t seed = 0; seed < 200; seed++) {
        struct random_graph graph = {0};
        random_graph_make(&graph, seed);
        struct snapshot *snapshot = snapshot_new();
        bool is_direct[BLOCKS];
        for (size_t i = 0; i < BLOCKS; i++)
            snapshot_add_stack(snapshot, NULL, 0);
        free(reach_count(&graph.graph, snapshot));
        graph_release(&graph.graph);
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
