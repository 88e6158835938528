/* The collector's model, driven with no process. */
#include "collector/model/folding.h"
#include "tests/unit/unit.h"

#include <string.h>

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
        assert_true(step % 4999 || live_table_is_valid(&table));
    }
    live_table_release(&table);
}

TEST(the_peak_by_stack_is_that_of_the_highest_moment) {
    enum { STACKS = 9, PLACES = 500 };
    int64_t live[STACKS] = {0}, at_peak[STACKS] = {0}, total = 0, peak = 0;
    struct heap heap = {0};
    uint32_t thread = sites_add_thread(&heap.sites), sites[STACKS];
    for (uint32_t stack = 0; stack < STACKS; stack++)
        sites[stack] = heap_site(&heap, thread, stack, ENTRY_MALLOC);
    uint64_t seed = 2;
    for (int step = 0; step < 50000; step++) {
        uint64_t address = 16 + 16 * random_below(&seed, PLACES),
                 stack = random_below(&seed, STACKS);
        struct block block = {.size = random_below(&seed, 3000)};
        int64_t change = (int64_t)block.size;
        if (heap_detach(&heap, address, &block)) {
            stack = heap.sites.list.items[block.site].stack;
            change = -(int64_t)block.size;
            heap_count_free(&heap, address, block, false);
        } else {
            heap_alloc(&heap, address, (uint64_t)change, sites[stack]);
        }
        live[stack] += change;
        total += change;
        for (int i = 0; total > peak && i < STACKS; i++)
            at_peak[i] = live[i];
        peak = total > peak ? total : peak;
    }
    assert_int_equal(heap.peak_bytes, peak);
    for (int stack = 0; stack < STACKS; stack++)
        assert_int_equal(heap_stack_at_peak(&heap, &heap.stacks.items[stack])->live_bytes,
                         at_peak[stack]);
    heap_release(&heap);
}

TEST(bins_stay_few_and_never_span_a_kept_snapshot) {
    struct ages ages = {0};
    struct age_clock clock = {0};
    for (; clock.now_ms < 10000000; clock.now_ms += 100) {
        ages_open_bin(&ages, &clock, NO_BOUNDARY);
        ages.newest = (struct bin){clock.now_ms, clock.now_ms, 8, 1};
        if (clock.now_ms % 1000000 == 500)
            VEC_PUSH(clock.boundaries, clock.now_ms);
    }
    assert_true(ages_are_valid(&ages, &clock));
    assert_in_range(ages.older_count, clock.boundaries.count, 500);
    VEC_EACH (boundary, clock.boundaries) {
        assert_int_equal(ages_find(&ages, *boundary)->last_ms, *boundary);
        assert_int_equal(ages_find(&ages, *boundary + 100)->first_ms, *boundary + 100);
    }
    ages_release(&ages);
    VEC_FREE(clock.boundaries);
}

TEST(blocks_keep_their_threads_name_as_sites_are_handed_from_thread_to_thread) {
    enum { THREADS = 3, NAMES = 3, STACKS = 4, PLACES = 300, STEPS = 60000 };
    static const char *const names[NAMES] = {"a", "b", "c"};
    struct heap heap = {0};
    int64_t expected[NAMES] = {0};
    uint64_t seed = 3, name_of_thread[THREADS] = {0}, name_of_block[PLACES] = {0};
    uint32_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        sites_replace_thread(&heap.sites, threads[i] = sites_add_thread(&heap.sites), 1, names[0]);
    for (int step = 0; step < STEPS; step++) {
        uint64_t thread = random_below(&seed, THREADS), place = random_below(&seed, PLACES),
                 address = 16 + 16 * place, choice = random_below(&seed, 100);
        struct block block;
        if (choice < 5) {
            name_of_thread[thread] = random_below(&seed, NAMES);
            sites_replace_thread(&heap.sites, threads[thread], 1, names[name_of_thread[thread]]);
        } else if (choice < 25) {
            age_clock_set(&heap.clock, heap.clock.now_ms + (int64_t)random_below(&seed, 80));
        } else if (choice == 25) {
            age_clock_pass_snapshot(&heap.clock, random_below(&seed, 2));
        } else if (heap_detach(&heap, address, &block)) {
            heap_count_free(&heap, address, block, false);
            expected[name_of_block[place]] -= (int64_t)place;
        } else {
            heap_alloc(&heap, address, place,
                       heap_site(&heap, threads[thread], (uint32_t)random_below(&seed, STACKS),
                                 ENTRY_MALLOC));
            expected[name_of_block[place] = name_of_thread[thread]] += (int64_t)place;
        }
        if (step % 101)
            continue;
        int64_t found[NAMES] = {0};
        VEC_EACH (site, heap.sites.list)
            for (uint32_t i = 0; i <= site->ages.older_count; i++)
                found[*heap.sites.threads.items[site_thread_of(site, ages_bin(&site->ages, i))]
                           .name -
                      'a'] += ages_bin(&site->ages, i)->bytes;
        assert_memory_equal(found, expected, sizeof found);
        assert_true(heap_is_valid(&heap));
    }
    assert_in_range(heap.sites.list.count, STACKS, PLACES); /* after 3,000 threads */
    heap_release(&heap);
}

TEST(the_validator_notices_figures_that_do_not_add_up) {
    struct heap heap = {0};
    heap_alloc(&heap, 16, 100,
               heap_site(&heap, sites_add_thread(&heap.sites), STACK_WHOLE, ENTRY_MALLOC));
    int64_t *figures[] = {&heap.live_bytes, &heap.peak_bytes, &heap.stacks.items[0].now.live_blocks,
                          &heap.sites.list.items[0].ages.newest.bytes};
    for (size_t i = 0; i < COUNT_OF(figures); i++) {
        assert_true(heap_is_valid(&heap));
        ++*figures[i];
        assert_false(heap_is_valid(&heap));
        --*figures[i];
    }
    live_table_add(&heap.live, 0, 32, (struct block){.size = 1}, NULL);
    assert_false(heap_is_valid(&heap));
    heap_release(&heap);
}

TEST(direct_mappings_agree_with_a_plain_array_of_pages) {
    enum { PAGES = 200, STACKS = 3 };
    struct model *model = model_new(0);
    for (uint32_t path = 0; path < STACKS; path++)
        heap_stack_at(&model->heap, path, ENTRY_MALLOC, 0);
    uint64_t seed = 4, stack_of[PAGES] = {0}; /* from 1 */
    for (int step = 0; step < 5000; step++) {
        uint64_t start = random_below(&seed, PAGES),
                 end = start + random_below(&seed, PAGES - start + 1),
                 stack = random_below(&seed, STACKS + 1);
        if (stack)
            mappings_add(&model->mappings, &model->heap,
                         (struct direct_mapping){start, end, (uint32_t)stack - 1});
        else
            mappings_remove(&model->mappings, &model->heap, start, end, NULL);
        int64_t pages[STACKS + 1] = {0};
        for (uint64_t page = 0; page < PAGES; page++)
            pages[stack_of[page] = page >= start && page < end ? stack : stack_of[page]]++;
        for (size_t i = 0; i < STACKS; i++)
            assert_int_equal(model->heap.stacks.items[i].now.non_malloc_bytes, pages[i + 1]);
    }
    model_free(model);
}

static uint32_t random_path(struct paths *paths, uint64_t *seed, uint64_t *innermost) {
    uint32_t path = STACK_WHOLE;
    for (uint64_t left = 1 + random_below(seed, 14); left; left--)
        path = paths_extend(paths, path, 1 + (*innermost = random_below(seed, 3)), NULL);
    return path;
}

TEST(folding_keeps_the_figures_of_each_innermost_frame_now_and_at_the_peak) {
    enum { PLACES = 400, LEAVES = 3 };
    for (size_t limit = 150000; limit < 1000000; limit *= 4) {
        struct model *model = model_new(0);
        struct heap *heap = &model->heap;
        struct {
            int64_t live, calls;
        } now[LEAVES] = {0}, at_peak[LEAVES] = {0};
        uint64_t seed = limit, leaf_at[PLACES] = {0};
        uint32_t thread = sites_add_thread(&heap->sites);
        bool was_full = false;
        for (int step = 0; step < 40000; step++) {
            uint64_t place = random_below(&seed, PLACES), address = 16 + 16 * place,
                     peak_serial = heap->peak_serial;
            struct block block;
            age_clock_set(&heap->clock, step / 8);
            if (heap_detach(heap, address, &block)) {
                heap_count_free(heap, address, block, false);
                now[leaf_at[place]].live -= (int64_t)block.size;
            } else {
                uint32_t path =
                    folding_admit(model, random_path(&model->paths, &seed, &leaf_at[place]));
                heap_alloc(heap, address, place, heap_site(heap, thread, path, ENTRY_MALLOC));
                now[leaf_at[place]].live += (int64_t)place;
                now[leaf_at[place]].calls++;
            }
            if (peak_serial != heap->peak_serial)
                memcpy(at_peak, now, sizeof now);
            if (!folding_is_due(model, limit))
                continue;
            uint32_t *numbers = folding_begin(model);
            struct stable_array old = folding_finish(model, limit, numbers);
            stable_array_release(&old);
            free(numbers);
            was_full |= model->folding.is_full;
            assert_true(heap_is_valid(heap));
        }
        assert_true(model->folding.folded_stacks > 1000 && was_full == (limit < 500000));
        VEC_EACH (stack, heap->stacks) {
            if (stack->path == STACK_VACANT)
                continue;
            uint64_t leaf =
                paths_location(&model->paths, paths_at(&model->paths, stack->path)->location)
                    ->offset -
                1;
            int64_t counts[HISTOGRAM_CLASSES], counted = 0;
            for (uint64_t left = stack_table_read_histogram(&heap->stacks, stack, counts); left;
                 left &= left - 1)
                counted += counts[__builtin_ctzll(left)];
            assert_int_equal(counted, 2 * stack->now.allocated_blocks - stack->now.live_blocks);
            now[leaf].live -= stack->now.live_bytes;
            now[leaf].calls -= stack->now.allocated_blocks;
            at_peak[leaf].live -= heap_stack_at_peak(heap, stack)->live_bytes;
            at_peak[leaf].calls -= heap_stack_at_peak(heap, stack)->allocated_blocks;
        }
        for (size_t leaf = 0; leaf < LEAVES; leaf++)
            assert_false(now[leaf].live || now[leaf].calls || at_peak[leaf].live ||
                         at_peak[leaf].calls);
        model_free(model);
    }
}

RUN_TESTS(
    cmocka_unit_test(folding_keeps_the_figures_of_each_innermost_frame_now_and_at_the_peak),
    cmocka_unit_test(the_live_table_agrees_with_a_plain_array),
    cmocka_unit_test(the_peak_by_stack_is_that_of_the_highest_moment),
    cmocka_unit_test(bins_stay_few_and_never_span_a_kept_snapshot),
    cmocka_unit_test(blocks_keep_their_threads_name_as_sites_are_handed_from_thread_to_thread),
    cmocka_unit_test(the_validator_notices_figures_that_do_not_add_up),
    cmocka_unit_test(direct_mappings_agree_with_a_plain_array_of_pages))
