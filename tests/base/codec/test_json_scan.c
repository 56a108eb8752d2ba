#include "base/codec/json_scan.h"
#include "base/mem.h"
#include "tests/support/unit.h"

#include <jansson.h>

static struct json_scan scan_of(const char *text) {
    return json_scan_open(text, strlen(text));
}

static bool well_formed(const char *text, size_t length) {
    struct json_scan scan = json_scan_open(text, length);
    json_scan_skip(&scan);
    return json_scan_end(&scan);
}

static void it_agrees_with_jansson_about_edited_text(void **state) {
    (void)state;
    static const char SEED[] =
        "{\"a\":[1,-0.5,2e+1,true,false,null,{}],\"b\\n\":\"\\u00e9\",\"c\":[]}";
    static const char LETTERS[] = "{}[]\",:\\.-+0 1\tntu";
    struct rng rng = {7};
    unsigned accepted = 0;
    for (int round = 0; round < 30000; round++) {
        char text[sizeof SEED];
        memcpy(text, SEED, sizeof SEED);
        size_t length = round % 8 ? sizeof SEED - 1 : rng_below(&rng, sizeof SEED);
        for (uint64_t edits = rng_below(&rng, 3); edits > 0; edits--)
            text[rng_below(&rng, sizeof SEED - 1)] = LETTERS[rng_below(&rng, sizeof LETTERS - 1)];
        json_t *tree = json_loadb(text, length, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
        if (well_formed(text, length) != (tree != NULL))
            fail_msg("jansson %s %.*s", tree ? "takes" : "refuses", (int)length, text);
        accepted += tree != NULL;
        json_decref(tree);
    }
    assert_in_range(accepted, 5000, 25000);
}

static void what_is_skipped_may_hold_anything_well_formed(void **state) {
    (void)state;
    static const char TEXT[] = "[123456789012345678901234567890,1e999,\"\\ud800 \\u0000 \xff\"]";
    assert_true(well_formed(TEXT, sizeof TEXT - 1));
}

static void nesting_has_a_limit(void **state) {
    (void)state;
    char text[2 * (JSON_SCAN_MAX_DEPTH + 1)];
    memset(text, '[', sizeof text / 2);
    memset(text + sizeof text / 2, ']', sizeof text / 2);
    assert_true(well_formed(text + 1, sizeof text - 2));
    assert_false(well_formed(text, sizeof text));
}

static void strings_are_decoded_or_refused(void **state) {
    (void)state;
    static const struct {
        const char *json, *text;
    } cases[] = {
        {"\"\"", ""},
        {"\"a\\/\\\\\\\"\\t\"", "a/\\\"\t"},
        {"\"\\u0041\\u00e9\\u2603\\uD83D\\ude00é\"", "Aé☃😀é"},
        {"\"\\ud83d\"", NULL},
        {"\"\\ud83d\\u0041\"", NULL},
        {"\"a\\u0000b\"", NULL},
        {"\"\xff\"", NULL},
        {"12", NULL},
    };
    struct buf out = {0};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct json_scan scan = scan_of(cases[i].json);
        json_scan_string(&scan, &out);
        assert_int_equal(json_scan_end(&scan), cases[i].text != NULL);
        if (cases[i].text)
            assert_string_equal(buf_text(&out), cases[i].text);
    }
    buf_free(&out);
}

static void members_come_without_nulls_and_integers_must_fit(void **state) {
    (void)state;
    struct json_scan scan =
        scan_of("{\"gone\":null, \"p\\u0061th\" : -12,\"big\":9223372036854775808,"
                "\"real\":1.0,\"text\":\"1\",\"a\\u0000\":0}");
    struct buf seen = {0};
    for (struct json_member member = {0}; json_scan_member(&scan, &member);) {
        int64_t number = 99;
        json_scan_integer(&scan, &number);
        buf_printf(&seen, "%s=%d ", member.name, (int)number);
    }
    assert_true(json_scan_end(&scan));
    assert_string_equal(buf_text(&seen), "path=-12 big=99 real=99 text=99 =0 ");
    buf_free(&seen);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_agrees_with_jansson_about_edited_text),
        cmocka_unit_test(what_is_skipped_may_hold_anything_well_formed),
        cmocka_unit_test(nesting_has_a_limit),
        cmocka_unit_test(strings_are_decoded_or_refused),
        cmocka_unit_test(members_come_without_nulls_and_integers_must_fit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
