/* Seeded round trips through each format that is both written and read. */
#include "base/files.h"
#include "base/text.h"
#include "formats/massif_write.h"
#include "formats/snap.h"
#include "report/analysis/compare.h"
#include "sources/family_sum.h"
#include "sources/source.h"
#include "tests/unit/unit.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

static struct snapshot *random_snapshot(uint64_t seed, size_t stacks) {
    static const char *const names[] = {
        "f",  "operator()(int) const", "a::b<c, d (e)>(x)", "né 世界",
        NULL, "<T as U>::v",           "in place"};
    struct snapshot *snapshot = snapshot_new();
    snapshot->has_tree = true;
    snapshot->has_figures = HEAP_FIGURES;
    snapshot->texts[TEXT_COMMAND] = "./app --flag";
    uint32_t module =
                 snapshot_add_module(snapshot, (struct module){"/lib/a b (1).so", "abcd", 0x7000}),
             frames[12];
    while (snapshot->stacks.count < stacks) {
        size_t depth = random_below(&seed, COUNT_OF(frames));
        for (size_t i = 0; i < depth; i++) {
            uint32_t place = 1 + (uint32_t)random_below(&seed, 40);
            frames[i] = snapshot_add_frame(
                snapshot, (struct frame){names[place % COUNT_OF(names)], place % 3 ? "x.c" : NULL,
                                         0x7000 + place, place, place % 3 ? place : 0, module,
                                         FRAME_HAS_OFFSET});
        }
        struct stack *stack = snapshot_add_stack(snapshot, frames, depth);
        for (int figure = 0; figure <= TEMPORARY_BLOCKS; figure++)
            stack->figures[figure] = (int64_t)random_below(&seed, 1ULL << random_below(&seed, 36));
    }
    snapshot_sum(snapshot);
    return snapshot;
}

static struct snapshot *read_back(struct buffer *contents) {
    int fd = memfd_create("test", 0);
    assert_true(file_write_all(fd, contents->items, contents->count));
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    struct error err = {0};
    struct source *source = source_open(path, &(struct source_needs){.last_count = 1}, &err);
    assert_string_equal(err.text, "");
    struct snapshot *snapshot = source_load(source, source_select(source, NULL, &err), NULL, &err);
    source_close(source);
    close(fd);
    VEC_FREE(*contents);
    return snapshot;
}

static void check_round_trips(void (*write_to)(const struct snapshot *, struct buffer *),
                              uint32_t figures) {
    for (uint64_t seed = 0; seed < 100; seed++) {
        struct snapshot *original = random_snapshot(seed, seed * 3);
        struct buffer contents = {0};
        write_to(original, &contents);
        struct snapshot *copy = read_back(&contents);
        struct sheet earlier = sheet_of(original), later = sheet_of(copy);
        struct sheet *difference = compare_sheets(&earlier, &later, NULL);
        assert_int_equal(copy->has_figures, figures);
        assert_string_equal(copy->texts[TEXT_COMMAND], "./app --flag");
        VEC_EACH (stack, difference->snapshot->stacks)
            for (int figure = 0; figure < FIGURE_COUNT; figure++)
                assert_int_equal(stack->figures[figure], 0);
        snapshot_free(original);
        snapshot_free(copy);
        sheet_free(difference);
    }
}

TEST(a_snap_file_keeps_every_figure) {
    check_round_trips(snap_encode, HEAP_FIGURES);
}

TEST(a_massif_file_keeps_live_bytes) {
    check_round_trips(massif_write, 1U << LIVE_BYTES);
}

TEST(an_xtree_file_keeps_six_figures) {
    check_round_trips(massif_write_xtree, (1U << XTREE_FIGURES) - 1);
}

TEST(a_huge_tree_is_pruned_to_the_limit_and_keeps_its_total) {
    struct snapshot *original = random_snapshot(7, 60000);
    struct buffer contents = {0};
    massif_write(original, &contents);
    size_t lines = 0;
    VEC_EACH (byte, contents)
        lines += *byte == '\n';
    assert_in_range(lines, MASSIF_NODE_LIMIT / 4, MASSIF_NODE_LIMIT + 11);
    struct snapshot *copy = read_back(&contents);
    assert_int_equal(copy->totals[LIVE_BYTES], original->totals[LIVE_BYTES]);
    snapshot_free(original);
    snapshot_free(copy);
}

TEST(any_cut_or_flipped_byte_of_a_snap_file_is_refused_with_its_place) {
    struct snapshot *original = random_snapshot(3, 10);
    struct buffer contents = {0};
    snap_encode(original, &contents);
    for (size_t at = 1; at < contents.count; at++) {
        struct error err;
        assert_null(snap_decode(contents.items, at, false, &err));
        assert_true(text_starts(err.text, "the file is cut short at byte"));
        contents.items[at] ^= 0x10;
        assert_null(snap_decode(contents.items, contents.count, false, &err));
        contents.items[at] ^= 0x10;
    }
    VEC_FREE(contents);
    snapshot_free(original);
}

TEST(a_packet_from_a_later_version_is_kept_through_a_rewrite) {
    struct snapshot *snapshot = random_snapshot(4, 3);
    VEC_PUSH(snapshot->unknown_parts, (struct unknown_part){{'N', 'E', 'W', '!'}, "later", 5});
    for (int round = 0; round < 2; round++) {
        struct buffer contents = {0};
        snap_encode(snapshot, &contents);
        snapshot_free(snapshot);
        snapshot = read_back(&contents);
    }
    assert_int_equal(snapshot->unknown_parts.count, 1);
    assert_memory_equal(snapshot->unknown_parts.items[0].data, "later", 5);
    snapshot_free(snapshot);
}

TEST(a_file_with_every_ancestor_and_no_time_of_its_fork_is_summed) {
    struct snapshot *snapshot = snapshot_new();
    snapshot_add_stack(snapshot, NULL, 0)->figures[LIVE_BYTES] = 48;
    snapshot->has_figures = LIVE_FIGURES;
    snapshot_sum(snapshot);
    for (int64_t i = 0; i < ANCESTOR_LIMIT; i++)
        VEC_PUSH(snapshot->ancestors, (struct ancestor){i + 1, i});
    VEC_PUSH(snapshot->timeline, (struct point){.allocated_blocks = 1});
    struct family_sum *sum = family_sum_new(0);
    family_sum_add(sum, snapshot, "directory", 0);
    struct family_members members;
    struct snapshot *total = family_sum_finish(sum, &members);
    assert_int_equal(total->totals[LIVE_BYTES], 48);
    members_release(&members);
    snapshot_free(total);
    snapshot_free(snapshot);
}

RUN_TESTS(cmocka_unit_test(a_file_with_every_ancestor_and_no_time_of_its_fork_is_summed),
          cmocka_unit_test(a_snap_file_keeps_every_figure),
          cmocka_unit_test(a_massif_file_keeps_live_bytes),
          cmocka_unit_test(an_xtree_file_keeps_six_figures),
          cmocka_unit_test(a_huge_tree_is_pruned_to_the_limit_and_keeps_its_total),
          cmocka_unit_test(any_cut_or_flipped_byte_of_a_snap_file_is_refused_with_its_place),
          cmocka_unit_test(a_packet_from_a_later_version_is_kept_through_a_rewrite))
