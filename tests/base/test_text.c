#include "base/mem.h"
#include "base/text.h"
#include "tests/support/unit.h"

static void no_control_character_stays_printable(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"plain é 日本 \U0001F600", "plain é 日本 \U0001F600"},
        {"a\n\033[2J\177", "a\\x0a\\x1b[2J\\x7f"},
        {"\xc2\x9b", "\\xc2\\x9b"},          /* the one-character form of ESC [ */
        {"\xc0\x9b", "\\xc0\\x9b"},          /* an overlong ESC */
        {"\xed\xa0\x80", "\\xed\\xa0\\x80"}, /* a surrogate */
        {"cut \xe6\x97", "cut \\xe6\\x97"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *printable = text_printable(cases[i][0]);
        assert_string_equal(printable, cases[i][1]);
        free(printable);
    }
}

static void percent_escapes_are_undone_once(void **state) {
    (void)state;
    char twice[] = "c2=+%20%253D%25250/", cut[] = "a%2", letters[] = "%zz", nul[] = "a%00b";
    assert_true(percent_decode(twice));
    assert_string_equal(twice, "c2=+ %3D%250/");
    assert_false(percent_decode(cut));
    assert_false(percent_decode(letters));
    assert_false(percent_decode(nul));
}

static void a_key_splits_at_its_last_folder(void **state) {
    (void)state;
    assert_int_equal(key_folder_length("a/b/c"), 4);
    assert_int_equal(key_folder_length("a/b/c/"), 4);
    assert_int_equal(key_folder_length("c/"), 0);
    assert_int_equal(key_folder_length(""), 0);
    assert_string_equal(key_name("a/b/c"), "c");
}

static void numbers_do_not_overflow(void **state) {
    (void)state;
    int64_t value = 0;
    assert_true(text_to_int64("09223372036854775807", 20, &value));
    assert_int_equal(value, INT64_MAX);
    assert_false(text_to_int64("09223372036854775808", 20, &value));
    assert_false(text_to_int64("-1", 2, &value));
    assert_false(text_to_int64("", 0, &value));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_control_character_stays_printable),
        cmocka_unit_test(percent_escapes_are_undone_once),
        cmocka_unit_test(a_key_splits_at_its_last_folder),
        cmocka_unit_test(numbers_do_not_overflow),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
