#include "base/text.h"
#include "protocol/settings.h"
#include "snapshot/function_names.h"
#include "tests/unit/unit.h"

static void check(void (*add)(struct buffer *, const char *), const char *input,
                  const char *expected) {
    struct buffer out = {0};
    add(&out, input);
    assert_string_equal(buffer_text(&out), expected);
    VEC_FREE(out);
}

TEST(sizes_and_counts_read_as_people_write_them) {
    assert_string_equal(text_bytes(999, true).text, "+999 B");
    assert_string_equal(text_bytes(999960, false).text, "1.0 MB");
    assert_string_equal(text_bytes(-12800000, true).text, "-12.8 MB");
    assert_string_equal(text_count(INT64_MIN, false).text, "-9,223,372,036,854,775,808");
    assert_string_equal(text_duration(60000).text, "60 s");
}

TEST(other_peoples_text_stays_text) {
    check(text_add_safe, "a\n\033[31m\xff\xc2\x9bé", "a\\n\\x1b[31m\\xff\\xc2\\x9bé");
    check(text_add_json, "</script>\"\\\xff<int>", "\"\\u003c/script>\\\"\\\\\\ufffd<int>\"");
}

TEST(names_are_shortened_to_what_a_programmer_would_say) {
    check(name_add_short,
          "void std::vector<int, std::allocator<int> >::_M_realloc_insert<int const&>(int*, int "
          "const&)",
          "std::vector::_M_realloc_insert");
    check(name_add_short, "std::map<a, b>::operator[](a const&)", "std::map::operator[]");
    check(name_add_short, "std::ostream& operator<< <T>(std::ostream&, T const&)", "operator<<");
    check(name_add_short, "(anonymous namespace)::run(int)::{lambda(int)#2}::operator()(int) const",
          "run::{lambda}::operator()");
    check(name_add_short, "name[abi:cxx11](char const*) [clone .isra.0]", "name");
    check(name_add_short, "operator new[](unsigned long)", "operator new[]");
    check(name_add_short, "<app::Cache<K> as core::Extend>::extend::h0123456789abcdef",
          "app::Cache::extend");
    check(name_add_short, "app::grow::<[u8; 4]>::{closure#0}", "app::grow::{closure#0}");
    check(name_add_short, "(below main)", "(below main)");
    check(name_add_stable, "grow.constprop.0.isra.0", "grow");
    check(name_add_stable, "fopen@@GLIBC_2.2.5", "fopen");
    check(name_add_stable, "app[1a2b3c4d5e6f7a8b]::main", "app::main");
}

TEST(settings_take_units_and_refuse_nonsense) {
    uint64_t value;
    assert_true(settings_parse_size("1.5M", &value) && value == 1572864);
    assert_true(settings_parse_time("10m", &value) && value == 600000);
    const char *const bad[] = {"", "-1", "1e9", "12Q", "M", "99999999999999999T", "1.2.3"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(settings_parse_size(bad[i], &value) || settings_parse_time(bad[i], &value));
}

RUN_TESTS(cmocka_unit_test(sizes_and_counts_read_as_people_write_them),
          cmocka_unit_test(other_peoples_text_stays_text),
          cmocka_unit_test(names_are_shortened_to_what_a_programmer_would_say),
          cmocka_unit_test(settings_take_units_and_refuse_nonsense))
