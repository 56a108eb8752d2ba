#include "base/clock.h"
#include "base/mem.h"
#include "base/units.h"
#include "tests/support/unit.h"

static void sizes_are_powers_of_1024(void **state) {
    (void)state;
    static const struct {
        const char *text;
        uint64_t bytes;
    } cases[] = {
        {"0", 0},
        {"4096", 4096},
        {"12b", 12},
        {"1k", KIB},
        {"512M", 512 * MIB},
        {"10GiB", 10 * GIB},
        {" 10 gb ", 10 * GIB},
        {"1.5t", 1536 * GIB},
        {".5Ki", 512},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        uint64_t bytes = 1;
        struct err err;
        assert_ok(parse_size(cases[i].text, &bytes, &err), err);
        assert_int_equal(bytes, cases[i].bytes);
    }
}

static void a_bad_size_is_named(void **state) {
    (void)state;
    static const char *const cases[] = {"",    "G",   "-1G",  "1e9", "0x10",  "1,5G",
                                        "1.5", "10X", "1G2M", "1.G", "9999P", "nan"};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        uint64_t bytes;
        struct err err;
        assert_fails(parse_size(cases[i], &bytes, &err), err, ERR_USAGE, cases[i]);
    }
}

static void durations_add_up_their_units(void **state) {
    (void)state;
    static const struct {
        const char *text;
        int64_t ms;
    } cases[] = {
        {"0", 0},
        {"0s", 0},
        {"250ms", 250},
        {"90s", 90 * SECOND_MS},
        {"0.1s", 100},
        {"30m", 30 * MINUTE_MS},
        {"7d", 7 * DAY_MS},
        {"7 Days", 7 * DAY_MS},
        {"7D", 7 * DAY_MS},
        {"1h30m", 90 * MINUTE_MS},
        {"interval 1 week 2 hours", 7 * DAY_MS + 2 * HOUR_MS},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        int64_t ms = -1;
        struct err err;
        assert_ok(parse_duration(cases[i].text, &ms, &err), err);
        assert_int_equal(ms, cases[i].ms);
    }
}

static void a_duration_is_never_guessed(void **state) {
    (void)state;
    static const char *const cases[] = {"",     "7",    "d",   "-1d",    "1M", "1 month",
                                        "1h30", "1,5h", "7dd", "99999w", "1y"};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        int64_t ms;
        struct err err;
        assert_fails(parse_duration(cases[i], &ms, &err), err, ERR_USAGE, cases[i]);
    }
}

static void times_follow_rfc_3339(void **state) {
    (void)state;
    const int64_t new_year = INT64_C(1893456000000);
    const struct {
        const char *text;
        int64_t ms;
    } good[] = {
        {"2030-01-01T00:00:00Z", new_year},
        {"2030-01-01 02:30:00.5+02:30", new_year + 500},
        {"2029-12-31t19:00:00.123456789-05:00", new_year + 123},
    };
    static const char *const bad[] = {"",
                                      "2030-01-01",
                                      "2030-01-01T00:00:00",
                                      "2030-02-29T00:00:00Z",
                                      "2030-13-01T00:00:00Z",
                                      "2030-01-01T24:00:00Z",
                                      "2030-01-01T00:00:00Zx",
                                      "2030-01-01T00:00:00+2"};
    int64_t ms = 0;
    struct err err;
    for (size_t i = 0; i < COUNT_OF(good); i++) {
        assert_ok(parse_time(good[i].text, &ms, &err), err);
        assert_int_equal(ms, good[i].ms);
    }
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_fails(parse_time(bad[i], &ms, &err), err, ERR_USAGE, "RFC 3339");
}

static void values_print_as_people_read_them(void **state) {
    (void)state;
    assert_string_equal(format_size(1023).text, "1023 B");
    assert_string_equal(format_size(1536).text, "1.5 KiB");
    assert_string_equal(format_size(MIB - 1).text, "1.0 MiB");
    assert_string_equal(format_size(UINT64_MAX).text, "16.0 EiB");
    assert_string_equal(format_duration(0).text, "0s");
    assert_string_equal(format_duration(7 * DAY_MS).text, "7d");
    assert_string_equal(format_duration(90 * MINUTE_MS + 5).text, "1h30m");
    assert_string_equal(format_time(INT64_C(1893456000999)).text, "2030-01-01T00:00:00Z");
    assert_string_equal(format_time(INT64_MAX).text, "9999-12-31T23:59:59Z");
}

static void a_moment_may_be_a_date_or_lie_ahead(void **state) {
    (void)state;
    int64_t ms;
    struct err err;
    assert_ok(parse_moment("2030-01-01", 5, &ms, &err), err);
    assert_int_equal(ms, INT64_C(1893456000000));
    assert_ok(parse_moment("2030-01-01T02:00:01+02:00", 5, &ms, &err), err);
    assert_int_equal(ms, INT64_C(1893456001000));
    assert_ok(parse_moment("+10d", 5, &ms, &err), err);
    assert_int_equal(ms, 10 * DAY_MS + 5);
    static const char *const bad[] = {"",    "+",   "+10",        "+1M",
                                      "10d", "-1d", "2030-02-30", "01/02/2030"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_fails(parse_moment(bad[i], 5, &ms, &err), err, ERR_USAGE, " is not a ");
}

static void prices_are_read_as_people_type_them(void **state) {
    (void)state;
    static const struct {
        const char *text, *currency;
        int thousandths;
    } cases[] = {
        {"23", "", 23000},
        {"23.55", "", 23550},
        {"23,55", "", 23550},
        {"$23", "$", 23000},
        {" 23,5 € ", "€", 23500},
        {"CHF 21", "CHF", 21000},
        {"23.552USD", "USD", 23552},
        {"0,023", "", 23},
        {".5", "", 500},
        {"0", "", 0},
        {"¥3,400.50", "¥", 3400500},
        {"1.200,5", "", 1200500},
    };
    struct price price;
    struct err err;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_ok(parse_price(cases[i].text, &price, &err), err);
        assert_int_equal((int)(price.amount * 1000 + 0.5), cases[i].thousandths);
        assert_string_equal(price.currency, cases[i].currency);
    }
    static const char *const bad[] = {
        "",       "$",     "-23",    "23.",       "1e3",
        "nan",    "2 3",   "$23€",   "1.2.3",     "1,23.5",
        ",123.5", "23/GB", "23 TiB", "1,200,000", "99999999999999999"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_fails(parse_price(bad[i], &price, &err), err, ERR_USAGE, "is not a price");
    assert_fails(parse_price("$1,200", &price, &err), err, ERR_USAGE, "thousands or decimals");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_are_powers_of_1024),
        cmocka_unit_test(a_bad_size_is_named),
        cmocka_unit_test(durations_add_up_their_units),
        cmocka_unit_test(a_duration_is_never_guessed),
        cmocka_unit_test(times_follow_rfc_3339),
        cmocka_unit_test(a_moment_may_be_a_date_or_lie_ahead),
        cmocka_unit_test(prices_are_read_as_people_type_them),
        cmocka_unit_test(values_print_as_people_read_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
