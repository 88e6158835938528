#include "report/analysis/verdict.h"
#include "base/alloc.h"
#include "tests/unit/unit.h"

#define IS(verdict, ...)                                                                           \
    assert_string_equal(verdict_names[verdict_of((int64_t[]){__VA_ARGS__},                         \
                                                 COUNT_OF(((int64_t[]){__VA_ARGS__})), 0)],        \
                        #verdict)

TEST(plain_shapes_get_their_plain_names) {
    IS(growing, 48, 96, 144);
    IS(growing, 0, 0, 0, 5);
    IS(growing, 1000000, 1000048, 1000096, 1000144);
    IS(growing, 0, 0, 48, 48, 48, 96, 96, 96, 144, 144);
    IS(growing, 0, 100000, 100048, 100096, 100144, 100192, 100240);
    IS(growing, 10, 50, 20, 30, 70, 40, 50, 90, 60, 70, 110, 80);
    IS(levelled, 1, 5, 5);
    IS(levelled, 100, 200, 300, 400, 400);
    IS(levelled, 1000, 2000, 3000, 4000, 4003, 3998, 4001, 4002);
    IS(steady, 7, 7, 7);
    IS(steady, 1000, 1003, 998, 1002, 1000);
    IS(shrinking, 9, 6, 3);
    IS(shrinking, 9, 6, 0, 0);
    IS(fluctuating, 0, 90, 0);
    IS(fluctuating, 10, 90, 10, 90, 10, 90);
    IS(fluctuating, 0, 0, 50, 0, 0);
}

TEST(noise_is_seldom_growth_and_does_not_hide_it) {
    uint64_t seed = 5;
    int false_alarms = 0, missed = 0;
    for (int trial = 0; trial < 1000; trial++) {
        int64_t flat[20], rising[20];
        for (int i = 0; i < 20; i++) {
            flat[i] = (i < 3 ? i * 3000 : 10000) + (int64_t)random_below(&seed, 1000);
            rising[i] = i * 400 + (int64_t)random_below(&seed, 1000);
        }
        false_alarms += verdict_of(flat, 20, 0) == VERDICT_GROWING;
        missed += verdict_of(rising, 20, 0) != VERDICT_GROWING;
    }
    assert_in_range(false_alarms, 0, 10);
    assert_in_range(missed, 0, 10);
}

static enum verdict verdict_at(const double *times, const int64_t *series, size_t count) {
    bool is_hasty[16] = {0};
    verdict_mark_hasty(times, count, is_hasty);
    return verdict_without(is_hasty, times, series, count, 0);
}

TEST(a_snapshot_on_the_heels_of_another_is_no_plateau) {
    const int64_t series[] = {100, 200, 300, 400, 400};
    assert_int_equal(verdict_at((double[]){0, 1000, 2000, 3000, 3050}, series, 5), VERDICT_GROWING);
    assert_int_equal(verdict_at((double[]){0, 160, 320, 480, 480}, series, 5), VERDICT_GROWING);
    assert_int_equal(verdict_at((double[]){0, 1000, 2000, 3000, 4000}, series, 5),
                     VERDICT_LEVELLED);
}

TEST(a_straight_line_grows_however_its_snapshots_are_spaced) {
    const int64_t series[] = {0, 5000, 10000, 10010, 10020, 10030};
    assert_int_equal(verdict_at((double[]){0, 5000, 10000, 10010, 10020, 10030}, series, 6),
                     VERDICT_GROWING);
    assert_int_equal(verdict_at((double[]){0, 1000, 2000, 3000, 4000, 5000}, series, 6),
                     VERDICT_LEVELLED);
}

TEST(an_array_that_doubles_grows_until_a_doubling_is_overdue) {
    int64_t series[200];
    for (size_t i = 0; i < COUNT_OF(series); i++)
        series[i] = 4096LL << (63 - __builtin_clzll(i < 64 ? i + 2 : 65));
    for (size_t count = 7; count <= 120; count++)
        assert_int_equal(verdict_of(series, count, 0), VERDICT_GROWING);
    assert_int_equal(verdict_of(series, 200, 0), VERDICT_LEVELLED);
    IS(growing, 64, 64, 64, 64, 128, 128, 128);
}

RUN_TESTS(cmocka_unit_test(a_straight_line_grows_however_its_snapshots_are_spaced),
          cmocka_unit_test(an_array_that_doubles_grows_until_a_doubling_is_overdue),
          cmocka_unit_test(a_snapshot_on_the_heels_of_another_is_no_plateau),
          cmocka_unit_test(plain_shapes_get_their_plain_names),
          cmocka_unit_test(noise_is_seldom_growth_and_does_not_hide_it))
