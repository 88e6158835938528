/* Frame matching. A made-up program has functions with two call sites each; two snapshots of it see
 * random parts of it, in ways that differ as runs and builds do. */
#include "report/analysis/frame_keys.h"
#include "tests/unit/unit.h"

enum { FUNCTIONS = 20, SITES = 2 * FUNCTIONS };

struct build {
    const char *path, *build_id; /* with no build-id, it is as another tool sees it */
    uint64_t bias, code_shift;
    int64_t run_id;
    const char *suffix; /* as compilers add to names */
    bool is_stripped;
};

struct side {
    struct snapshot *snapshot;
    uint64_t site_of[SITES]; /* by frame */
};

static struct side make_side(struct build build, uint64_t *seed) {
    struct side side = {snapshot_new()};
    struct snapshot *snapshot = side.snapshot;
    snapshot_set(snapshot, FACT_RUN_ID, build.run_id);
    if (build.build_id)
        snapshot_set(snapshot, FACT_STARTED_UNIX_MS, 1);
    uint32_t module =
        snapshot_add_module(snapshot, (struct module){build.path, build.build_id, build.bias});
    for (int i = 0; i < SITES; i++) {
        uint64_t site = random_below(seed, SITES), offset = 0x1000 + 16 * site + build.code_shift;
        struct frame frame = {.address = build.bias + offset, .module = module};
        if (build.build_id)
            frame = (struct frame){.address = frame.address,
                                   .offset = offset,
                                   .module = module,
                                   .flags = FRAME_HAS_OFFSET};
        if (!build.is_stripped) {
            frame.function =
                arena_printf(&snapshot->arena, "work%c%s", (int)('a' + site / 2),
                             build.suffix && random_below(seed, 2) ? build.suffix : "");
            frame.file = "work.c";
            frame.line = (uint32_t)(1 + site + build.code_shift);
        }
        side.site_of[snapshot_add_frame(snapshot, frame)] = site;
    }
    return side;
}

/* Frames must match exactly when their sites, divided by `sites_alike`, are equal. */
static void check(struct build before, struct build after, enum matching matching,
                  uint64_t sites_alike) {
    for (uint64_t round = 0, seed = 1; round < 30; round++) {
        struct side a = make_side(before, &seed), b = make_side(after, &seed);
        struct arena arena = {0};
        struct frame_keys keys =
            frame_keys_for(&arena, (const struct snapshot *[]){a.snapshot, b.snapshot});
        assert_int_equal(keys.matching, matching);
        for (size_t i = 0; i < a.snapshot->frames.count; i++)
            for (size_t j = 0; j < b.snapshot->frames.count; j++)
                assert_int_equal(keys.keys[0][i] == keys.keys[1][j],
                                 a.site_of[i] / sites_alike == b.site_of[j] / sites_alike);
        arena_release(&arena);
        snapshot_free(a.snapshot);
        snapshot_free(b.snapshot);
    }
}

TEST(runs_of_one_build_match_by_offset_wherever_it_lies_and_whether_or_not_it_has_names) {
    check((struct build){"/a/app", "aa", 0x10000, .run_id = 1},
          (struct build){"/b/app", "aa", 0x70000, .run_id = 2, .is_stripped = true},
          MATCH_BY_OFFSET, 1);
}

TEST(two_builds_match_by_function_whatever_the_compiler_adds_to_names) {
    static const char *const suffixes[] = {".isra.0", ".constprop.3", ".cold", "@@V2",
                                           "::h0123456789abcdef"};
    for (size_t i = 0; i < COUNT_OF(suffixes); i++)
        check((struct build){"/app-1", "aa", .run_id = 1,
                             .suffix = suffixes[COUNT_OF(suffixes) - 1 - i]},
              (struct build){"/app-2", "bb", .code_shift = 16, .run_id = 2, .suffix = suffixes[i]},
              MATCH_BY_NAME, 2);
}

TEST(one_run_of_another_tool_matches_by_address) {
    check((struct build){"/app", .run_id = -1}, (struct build){"/app", .run_id = -1},
          MATCH_BY_ADDRESS, 1);
}

TEST(lone_snapshots_are_of_one_run_only_if_no_line_has_moved) {
    check((struct build){"/app"}, (struct build){"/app"}, MATCH_BY_ADDRESS, 1);
    check((struct build){"/app"}, (struct build){"/app", .code_shift = 16}, MATCH_BY_NAME, 2);
}

TEST(the_offsets_of_two_stripped_builds_mean_nothing_to_each_other) {
    check((struct build){"/app", "aa", .run_id = 1, .is_stripped = true},
          (struct build){"/app", "bb", .code_shift = 16, .run_id = 2, .is_stripped = true},
          MATCH_BY_NAME, SITES);
}

RUN_TESTS(cmocka_unit_test(
              runs_of_one_build_match_by_offset_wherever_it_lies_and_whether_or_not_it_has_names),
          cmocka_unit_test(two_builds_match_by_function_whatever_the_compiler_adds_to_names),
          cmocka_unit_test(one_run_of_another_tool_matches_by_address),
          cmocka_unit_test(lone_snapshots_are_of_one_run_only_if_no_line_has_moved),
          cmocka_unit_test(the_offsets_of_two_stripped_builds_mean_nothing_to_each_other))
