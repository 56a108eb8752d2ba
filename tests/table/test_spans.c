#include "table/spans.h"
#include "tests/support/unit.h"

static void spans_hold_exactly_what_was_added_and_never_touch(void **state) {
    (void)state;
    struct rng rng = {1};
    for (int round = 0; round < 2000; round++) {
        struct spans spans = {0};
        uint64_t want = 0, got = 0;
        for (uint64_t left = rng_below(&rng, 12); left > 0; left--) {
            size_t first = rng_below(&rng, 40), last = first + rng_below(&rng, 6);
            spans_add(&spans, first, last);
            want |= (UINT64_C(2) << last) - (UINT64_C(1) << first);
        }
        for (size_t i = 0; i < spans.count; i++) {
            assert_true(i == 0 || spans.items[i - 1].last + 1 < spans.items[i].first);
            got |= (UINT64_C(2) << spans.items[i].last) - (UINT64_C(1) << spans.items[i].first);
        }
        assert_int_equal(got, want);
        spans_free(&spans);
    }
}

static void common_places_are_those_in_both(void **state) {
    (void)state;
    struct rng rng = {2};
    for (int round = 0; round < 2000; round++) {
        struct spans sides[2] = {0}, common = {0};
        uint64_t bits[2] = {rng_below(&rng, UINT32_MAX), rng_below(&rng, UINT32_MAX)}, got = 0;
        for (size_t i = 0; i < 64; i++)
            if (bits[i / 32] >> i % 32 & 1)
                spans_add(&sides[i / 32], i % 32, i % 32);
        spans_add_common(&common, &sides[0], &sides[1]);
        for (size_t i = 0; i < common.count; i++)
            got |= (UINT64_C(2) << common.items[i].last) - (UINT64_C(1) << common.items[i].first);
        assert_int_equal(got, bits[0] & bits[1]);
        spans_free(&sides[0]);
        spans_free(&sides[1]);
        spans_free(&common);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(spans_hold_exactly_what_was_added_and_never_touch),
        cmocka_unit_test(common_places_are_those_in_both),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
