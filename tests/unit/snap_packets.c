/* Every packet of a .snap file gives back, field for field, what a seeded random snapshot put in.
 */
#include "base/text.h"
#include "formats/snap.h"
#include "snapshot/holders.h"
#include "tests/unit/unit.h"

#include <math.h>

static int64_t random_amount(uint64_t *seed) {
    return (int64_t)random_below(seed, 1ULL << random_below(seed, 40));
}

static const char *random_text(uint64_t *seed) {
    static const char *const texts[] = {"", "main", "a b\n\"c\"", "né 世界", "\xff\x01"};
    return texts[random_below(seed, COUNT_OF(texts))];
}

static const char *random_text_or_null(uint64_t *seed) {
    return random_below(seed, 4) ? random_text(seed) : NULL;
}

static void fill_head(struct snapshot *snapshot, uint64_t *seed) {
    snapshot->has_figures = LIVE_FIGURES | (uint32_t)random_below(seed, 1U << FIGURE_COUNT);
    for (enum fact fact = 0; fact < FACT_COUNT; fact++)
        if (random_below(seed, 2) && fact != FACT_HOLDER_COUNT)
            snapshot_set(snapshot, fact, random_amount(seed) * (random_below(seed, 2) ? 1 : -1));
    for (enum text_field field = 0; field < TEXT_COUNT; field++)
        snapshot_set_text(snapshot, field, random_text_or_null(seed));
    if (random_below(seed, 2)) {
        snapshot_set_text(snapshot, TEXT_NAME,
                          snapshot_kind_names[random_below(seed, SNAPSHOT_KINDS)]);
        snapshot_set_text(snapshot, TEXT_ENDING, ending_words[random_below(seed, ENDINGS)]);
    }
    for (uint64_t left = random_below(seed, 6); left; left--)
        snapshot_add_message(snapshot, (enum message_kind)random_below(seed, MESSAGE_KINDS),
                             "words %d", (int)left);
}

static void fill_frames(struct snapshot *snapshot, uint64_t *seed) {
    for (int i = 0; i < 3; i++)
        snapshot_add_module(snapshot, (struct module){random_text(seed), random_text_or_null(seed),
                                                      (uint64_t)random_amount(seed)});
    for (int i = 0; i < 30; i++) {
        struct frame frame = {.function = random_text_or_null(seed),
                              .file = random_text_or_null(seed),
                              .address = (uint64_t)random_amount(seed),
                              .line = (uint32_t)random_amount(seed),
                              .module = (uint32_t)random_below(seed, snapshot->modules.count + 1),
                              .flags = random_below(seed, 2) ? FRAME_INLINED : 0,
                              .symbols = random_text_or_null(seed),
                              .shared_with = random_text_or_null(seed)};
        if (frame.module && random_below(seed, 2)) {
            frame.flags |= FRAME_HAS_OFFSET;
            frame.offset = frame.address;
            frame.address += frame_module(snapshot, &frame)->bias;
        }
        snapshot_add_frame(snapshot, frame);
    }
    snapshot_add_mark(snapshot, FRAME_CUT);
}

static void fill_stack(struct snapshot *snapshot, uint64_t *seed) {
    uint32_t frames[8];
    size_t depth = random_below(seed, COUNT_OF(frames) + 1);
    for (size_t i = 0; i < depth; i++) /* outer frames are often shared */
        frames[i] = (uint32_t)random_below(seed, depth - i > 3 ? snapshot->frames.count : 2);
    struct stack *stack = snapshot_add_stack(snapshot, frames, depth);
    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++)
        stack->figures[figure] = snapshot_has(snapshot, figure) ? random_amount(seed) : 0;
    if (snapshot_knows(snapshot, FACT_SAMPLE_BYTES))
        stack->variance = pow((double)random_below(seed, 100000), 2);
    stack->heap = random_below(seed, 5) ? NULL : random_text(seed);
    stack->allocator = random_text_or_null(seed);
    uint32_t number = (uint32_t)snapshot->stacks.count - 1;
    if (random_below(seed, 2))
        VEC_PUSH(snapshot->lost_groups,
                 (struct lost_group){(uint32_t)random_below(seed, number + 1), number,
                                     stack->figures[INDIRECT_BYTES] / 2,
                                     stack->figures[INDIRECT_BLOCKS]});
    int64_t counts[HISTOGRAM_CLASSES] = {0};
    for (uint64_t left = random_below(seed, 4); left; left--)
        counts[random_below(seed, HISTOGRAM_CLASSES)] = random_amount(seed);
    stack->histogram = histogram_of(&snapshot->arena, counts);
    stack->cohort_count = snapshot->has_cohorts ? (uint32_t)random_below(seed, 4) : 0;
    stack->cohorts = ARENA_NEW(&snapshot->arena, struct cohort, stack->cohort_count);
    for (uint32_t i = 0; i < stack->cohort_count; i++) {
        int64_t first_ms = random_amount(seed);
        stack->cohorts[i] = (struct cohort){first_ms, first_ms + random_amount(seed),
                                            stack->figures[LIVE_BYTES] / (3 + i),
                                            stack->figures[LIVE_BLOCKS] / (3 + i),
                                            (uint32_t)random_below(seed, snapshot->threads.count)};
    }
}

static void fill_holders(struct snapshot *snapshot, uint64_t *seed) {
    for (uint32_t stack = 0; stack < snapshot->stacks.count; stack++) {
        uint32_t holder = holder_add(
            snapshot, (struct holder){0, (enum holder_kind)random_below(seed, ROOT_CYCLE + 1),
                                      random_text(seed), random_text_or_null(seed),
                                      random_text_or_null(seed), (uint32_t)random_amount(seed)});
        for (uint64_t left = random_below(seed, 4); left; left--)
            holder = holder_add(
                snapshot, (struct holder){holder, left % 2 ? STEP_FIELD : STEP_BLOCK,
                                          random_text(seed), .others = random_text_or_null(seed)});
        holder = holder_add(snapshot, (struct holder){holder, LEAF_TYPE, random_text(seed)});
        const int64_t *figures = snapshot->stacks.items[stack].figures;
        VEC_PUSH(snapshot->holdings,
                 (struct holding){holder, stack, (uint32_t)random_below(seed, SIZE_CLASSES),
                                  figures[LIVE_BYTES], figures[LIVE_BLOCKS]});
    }
    snapshot_set(snapshot, FACT_HOLDER_COUNT, (int64_t)snapshot->holders.count);
}

static struct snapshot *random_snapshot(uint64_t seed) {
    struct snapshot *snapshot = snapshot_new();
    fill_head(snapshot, &seed);
    fill_frames(snapshot, &seed);
    snapshot->has_cohorts = random_below(&seed, 2);
    for (int i = 0; snapshot->has_cohorts && i < 3; i++)
        VEC_PUSH(snapshot->threads,
                 (struct thread){random_text(&seed), (uint32_t)random_amount(&seed)});
    for (uint64_t left = 1 + random_below(&seed, 20); left; left--)
        fill_stack(snapshot, &seed);
    for (uint64_t left = random_below(&seed, 5); left; left--) {
        struct point point = {random_amount(&seed),
                              random_amount(&seed),
                              random_amount(&seed),
                              random_amount(&seed),
                              random_amount(&seed),
                              left == 2,
                              (uint32_t)random_below(&seed, 4)};
        point.shares = ARENA_NEW(&snapshot->arena, struct share, point.share_count);
        for (uint32_t i = 0; i < point.share_count; i++)
            point.shares[i] = (struct share){(uint32_t)random_below(&seed, snapshot->stacks.count),
                                             point.live_bytes / (3 + i)};
        VEC_PUSH(snapshot->timeline, point);
    }
    if (random_below(&seed, 2))
        fill_holders(snapshot, &seed);
    snapshot_sum(snapshot);
    return snapshot;
}

static struct snapshot *round_trip(const struct snapshot *snapshot, bool head_only) {
    struct buffer contents = {0};
    snap_encode(snapshot, &contents);
    struct snapshot *copy =
        snap_decode(contents.items, contents.count, head_only, &(struct error){0});
    assert_non_null(copy);
    VEC_FREE(contents);
    return copy;
}

static void for_round_trips(void (*compare)(const struct snapshot *a, const struct snapshot *b),
                            bool head_only) {
    for (uint64_t seed = 0; seed < 100; seed++) {
        struct snapshot *original = random_snapshot(seed), *copy = round_trip(original, head_only);
        assert_int_equal(copy->stacks.count, head_only ? 0 : original->stacks.count);
        compare(original, copy);
        snapshot_free(original);
        snapshot_free(copy);
    }
}

/* These compare a field of `a` with that of `b`. */
#define SAME(field) assert_int_equal(a->field, b->field)
#define SAME_TEXT(field) assert_true(text_same(a->field, b->field))

static void compare_messages(const struct message_list *a, const struct message_list *b) {
    SAME(count);
    for (size_t i = 0; i < a->count; i++) {
        SAME(items[i].kind);
        SAME_TEXT(items[i].text);
    }
}

static void compare_head(const struct snapshot *a, const struct snapshot *b) {
    SAME(has_figures);
    SAME(has_facts);
    SAME(kind);
    SAME(ending);
    assert_memory_equal(a->totals, b->totals, sizeof a->totals);
    assert_memory_equal(a->facts, b->facts, sizeof a->facts);
    for (int field = 0; field < TEXT_COUNT; field++)
        SAME_TEXT(texts[field]);
    compare_messages(&a->warnings, &b->warnings);
    compare_messages(&a->notes, &b->notes);
}

static void compare_frames(const struct snapshot *a, const struct snapshot *b) {
    SAME(modules.count);
    for (size_t i = 0; i < a->modules.count; i++) {
        SAME_TEXT(modules.items[i].path);
        SAME_TEXT(modules.items[i].build_id);
        SAME(modules.items[i].bias);
    }
    SAME(frames.count);
    for (size_t i = 0; i < a->frames.count; i++) {
        SAME_TEXT(frames.items[i].function);
        SAME_TEXT(frames.items[i].file);
        SAME(frames.items[i].line);
        SAME(frames.items[i].address);
        SAME(frames.items[i].offset);
        SAME(frames.items[i].module);
        SAME(frames.items[i].flags);
    }
}

static void compare_stacks(const struct snapshot *a, const struct snapshot *b) {
    SAME(stacks.count);
    for (size_t i = 0; i < a->stacks.count; i++) {
        SAME(stacks.items[i].depth);
        for (size_t level = 0; level < a->stacks.items[i].depth; level++) {
            SAME(stacks.items[i].frames[level]);
        }
    }
}

static void compare_figures(const struct snapshot *a, const struct snapshot *b) {
    SAME(stacks.count);
    for (size_t i = 0; i < a->stacks.count; i++) {
        assert_memory_equal(a->stacks.items[i].figures, b->stacks.items[i].figures,
                            sizeof a->totals);
        assert_true(a->stacks.items[i].variance == b->stacks.items[i].variance);
    }
}

static void compare_cohorts(const struct stack *a, const struct stack *b) {
    SAME(cohort_count);
    for (size_t i = 0; i < a->cohort_count; i++) {
        SAME(cohorts[i].first_ms);
        SAME(cohorts[i].last_ms);
        SAME(cohorts[i].thread);
        SAME(cohorts[i].bytes);
        SAME(cohorts[i].blocks);
    }
}

static void compare_ages(const struct snapshot *a, const struct snapshot *b) {
    SAME(has_cohorts);
    SAME(threads.count);
    for (size_t i = 0; i < a->threads.count; i++) {
        SAME_TEXT(threads.items[i].name);
        SAME(threads.items[i].tid);
    }
    SAME(stacks.count);
    for (size_t i = 0; i < a->stacks.count; i++) {
        compare_cohorts(&a->stacks.items[i], &b->stacks.items[i]);
    }
}

static void compare_point(const struct point *a, const struct point *b) {
    SAME(time_ms);
    SAME(live_bytes);
    SAME(rss_bytes);
    SAME(allocated_bytes);
    SAME(allocated_blocks);
    SAME(is_peak);
    SAME(share_count);
    for (size_t i = 0; i < a->share_count; i++) {
        SAME(shares[i].stack);
        SAME(shares[i].bytes);
    }
}

static void compare_timeline(const struct snapshot *a, const struct snapshot *b) {
    SAME(timeline.count);
    for (size_t i = 0; i < a->timeline.count; i++) {
        compare_point(&a->timeline.items[i], &b->timeline.items[i]);
    }
}

static void compare_histograms(const struct snapshot *a, const struct snapshot *b) {
    SAME(stacks.count);
    for (size_t i = 0; i < a->stacks.count; i++) {
        for (unsigned n = 0; n < HISTOGRAM_CLASSES; n++)
            assert_int_equal(histogram_count(&a->stacks.items[i].histogram, n),
                             histogram_count(&b->stacks.items[i].histogram, n));
    }
}

static void compare_heaps(const struct snapshot *a, const struct snapshot *b) {
    SAME(stacks.count);
    for (size_t i = 0; i < a->stacks.count; i++) {
        SAME_TEXT(stacks.items[i].heap);
    }
}

TEST(head_keeps_totals_facts_texts_and_kinds_even_when_read_alone) {
    for_round_trips(compare_head, false);
    for_round_trips(compare_head, true);
}

TEST(fram_keeps_modules_and_frames) {
    for_round_trips(compare_frames, false);
}

TEST(stak_keeps_stacks_that_share_outer_frames) {
    for_round_trips(compare_stacks, false);
}

TEST(figs_keeps_any_set_of_figures_and_the_deviation) {
    for_round_trips(compare_figures, false);
}

TEST(ages_keeps_threads_and_cohorts) {
    for_round_trips(compare_ages, false);
}

TEST(time_keeps_points_and_their_shares) {
    for_round_trips(compare_timeline, false);
}

TEST(hist_keeps_every_class) {
    for_round_trips(compare_histograms, false);
}

TEST(heap_keeps_the_names_of_heaps) {
    for_round_trips(compare_heaps, false);
}

TEST(a_file_with_no_kinds_gets_them_from_the_words_that_its_version_used) {
    static const struct message stored[] = {
        {WARNING_PAUSED, "recording was paused from 1 s on: blocks allocated then are unknown"},
        {WARNING_NO_RING,
         "incomplete: 1,200 events are missing, from threads for which no ring could be had"},
        {WARNING_OTHER, "something else"},
        {NOTE_NO_SCAN, "there was no scan for leaks: it has just ended"}};
    for (size_t i = 0; i < COUNT_OF(stored); i++) {
        bool is_warning = message_is_warning(stored[i].kind);
        struct snapshot *old = snapshot_new();
        snapshot_add_message(old, is_warning ? WARNING_OTHER : NOTE_OTHER, "%s", stored[i].text);
        struct snapshot *copy = round_trip(old, false);
        assert_non_null(message_find(is_warning ? &copy->warnings : &copy->notes, stored[i].kind));
        snapshot_free(old);
        snapshot_free(copy);
    }
}

static void compare_symbols(const struct snapshot *a, const struct snapshot *b) {
    for (size_t i = 0; i < a->frames.count; i++)
        assert_true(text_same(a->frames.items[i].symbols, b->frames.items[i].symbols) &&
                    text_same(a->frames.items[i].shared_with, b->frames.items[i].shared_with));
    for (size_t i = 0; i < a->stacks.count; i++)
        assert_true(text_same(a->stacks.items[i].allocator, b->stacks.items[i].allocator));
}

TEST(symbols_and_allocators_come_back) {
    for_round_trips(compare_symbols, false);
}

static void compare_lost_groups(const struct snapshot *a, const struct snapshot *b) {
    assert_int_equal(a->lost_groups.count, b->lost_groups.count);
    for (size_t i = 0; i < a->lost_groups.count; i++)
        assert_memory_equal(&a->lost_groups.items[i], &b->lost_groups.items[i],
                            sizeof(struct lost_group));
}

TEST(lost_groups_come_back) {
    for_round_trips(compare_lost_groups, false);
}

static void compare_holders(const struct snapshot *a, const struct snapshot *b) {
    SAME(holders.count);
    for (size_t i = 0; i < a->holders.count; i++) {
        SAME(holders.items[i].parent);
        SAME(holders.items[i].kind);
        SAME(holders.items[i].line);
        SAME_TEXT(holders.items[i].name);
        SAME_TEXT(holders.items[i].module);
        SAME_TEXT(holders.items[i].file);
        SAME_TEXT(holders.items[i].others);
    }
    SAME(holdings.count);
    for (size_t i = 0; i < a->holdings.count; i++) {
        SAME(holdings.items[i].holder);
        SAME(holdings.items[i].stack);
        SAME(holdings.items[i].size_class);
        SAME(holdings.items[i].bytes);
        SAME(holdings.items[i].blocks);
    }
}

TEST(hold_keeps_holders_and_their_holdings) {
    for_round_trips(compare_holders, false);
}

RUN_TESTS(cmocka_unit_test(hold_keeps_holders_and_their_holdings),
          cmocka_unit_test(symbols_and_allocators_come_back),
          cmocka_unit_test(lost_groups_come_back),
          cmocka_unit_test(head_keeps_totals_facts_texts_and_kinds_even_when_read_alone),
          cmocka_unit_test(fram_keeps_modules_and_frames),
          cmocka_unit_test(stak_keeps_stacks_that_share_outer_frames),
          cmocka_unit_test(figs_keeps_any_set_of_figures_and_the_deviation),
          cmocka_unit_test(ages_keeps_threads_and_cohorts),
          cmocka_unit_test(time_keeps_points_and_their_shares),
          cmocka_unit_test(hist_keeps_every_class), cmocka_unit_test(heap_keeps_the_names_of_heaps),
          cmocka_unit_test(a_file_with_no_kinds_gets_them_from_the_words_that_its_version_used))
