#include "collector/heap.h"
#include "tests/unit/unit.h"

TEST(the_live_table_agrees_with_a_plain_array) {
    enum { PLACES = 20000 };
    static struct block expected[PLACES];
    struct live_table table = {0};
    uint64_t seed = 1;
    for (int step = 0; step < 400000; step++) {
        uint64_t place = random_below(&seed, PLACES);
        uint64_t address = place % 3 ? place * 8 : place << 17;
        struct block found,
            block = {1 + random_below(&seed, 2000), (int64_t)random_below(&seed, 1ULL << 35),
                     (uint32_t)random_below(&seed, 1 << 21)};
        bool adds = random_below(&seed, 100) < (step / 50000 % 2 ? 5 : 80);
        bool was_there = adds ? live_table_add(&table, place % 3 == 0, address, block, &found)
                              : live_table_remove(&table, place % 3 == 0, address, &found);
        assert_int_equal(was_there, expected[place].size > 0);
        if (was_there)
            assert_true(found.size == expected[place].size && found.site == expected[place].site &&
                        found.birth_ms == expected[place].birth_ms);
        expected[place] = adds ? block : (struct block){0};
    }
    live_table_release(&table);
}

TEST(the_peak_by_stack_is_that_of_the_highest_moment) {
    enum { STACKS = 9, PLACES = 500 };
    int64_t live[STACKS] = {0}, at_peak[STACKS] = {0}, total = 0, peak = 0;
    uint32_t thread = heap_add_thread(), sites[STACKS];
    for (uint32_t stack = 0; stack < STACKS; stack++)
        sites[stack] = heap_site(thread, stack);
    uint64_t seed = 2;
    for (int step = 0; step < 50000; step++) {
        uint64_t address = 16 + 16 * random_below(&seed, PLACES),
                 stack = random_below(&seed, STACKS);
        struct block block = {.size = random_below(&seed, 3000)};
        int64_t change = (int64_t)block.size;
        if (heap_detach(address, &block)) {
            stack = heap.sites.items[block.site].stack;
            change = -(int64_t)block.size;
            heap_count_free(address, block, false);
        } else {
            heap_alloc(address, (uint64_t)change, sites[stack]);
        }
        live[stack] += change;
        total += change;
        for (int i = 0; total > peak && i < STACKS; i++)
            at_peak[i] = live[i];
        peak = total > peak ? total : peak;
    }
    assert_int_equal(heap.peak_bytes, peak);
    for (int stack = 0; stack < STACKS; stack++)
        assert_int_equal(heap_stack_at_peak(&heap.stacks.items[stack])->live_bytes, at_peak[stack]);
}

TEST(bins_stay_few_and_never_span_a_kept_snapshot) {
    struct ages ages = {0};
    struct cuts cuts = {0};
    for (int64_t now_ms = 0; now_ms < 10000000; now_ms += 100) {
        ages_roll(&ages, now_ms, &cuts, -1);
        ages.newest = (struct bin){now_ms, now_ms, 8, 1};
        if (now_ms % 1000000 == 500)
            VEC_PUSH(cuts, now_ms);
    }
    assert_in_range(ages.older_count, cuts.count, 500);
    VEC_EACH (cut, cuts) {
        assert_int_equal(ages_find(&ages, *cut)->last_ms, *cut);
        assert_int_equal(ages_find(&ages, *cut + 100)->first_ms, *cut + 100);
    }
    ages_release(&ages);
    VEC_FREE(cuts);
}

RUN_TESTS(cmocka_unit_test(the_live_table_agrees_with_a_plain_array),
          cmocka_unit_test(the_peak_by_stack_is_that_of_the_highest_moment),
          cmocka_unit_test(bins_stay_few_and_never_span_a_kept_snapshot))
