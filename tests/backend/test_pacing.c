#include "backend/retry/pacing.h"
#include "base/mem.h"
#include "tests/support/unit.h"

#define MS INT64_C(1000)

static unsigned fill(struct slots *slots, enum store_priority priority) {
    unsigned granted = 0;
    for (; slots_has_room(slots, priority); granted++)
        slots->used[priority]++;
    return granted;
}

static void each_priority_leaves_room_for_the_one_before(void **state) {
    (void)state;
    struct slots slots = slots_new(80);
    assert_int_equal(fill(&slots, STORE_BACKGROUND), 32);
    assert_int_equal(fill(&slots, STORE_AHEAD), 32);
    assert_int_equal(fill(&slots, STORE_WAITED), 16);
}

static unsigned room_ahead(struct slots slots) {
    return fill(&slots, STORE_AHEAD);
}

static void slow_down_narrows_the_window_and_success_widens_it(void **state) {
    (void)state;
    struct slots slots = slots_new(80);
    for (int64_t i = 1; i <= 50; i++)
        slots_note_throttle(&slots, i * MS);
    assert_int_equal(room_ahead(slots), 32);
    for (int64_t i = 1; i <= 50; i++)
        slots_note_throttle(&slots, i * 1000 * MS);
    assert_int_equal(room_ahead(slots), 2);
    for (int i = 0; i < 1000; i++)
        slots_note_success(&slots);
    assert_int_equal(room_ahead(slots), 64);
}

static void pauses_grow_vary_and_stay_short(void **state) {
    (void)state;
    assert_true(backoff_us(1, false, 0) > 0);
    assert_true(backoff_us(1, false, 0) < backoff_us(1, false, 999));
    assert_true(backoff_us(1, false, 0) < backoff_us(1, true, 0));
    assert_true(backoff_us(2, false, 0) == 2 * backoff_us(1, false, 0));
    struct rng rng = {1};
    for (unsigned failures = 8; failures < 500; failures++)
        assert_in_range(backoff_us(failures, false, rng_next(&rng)), 500 * MS, 2000 * MS);
}

static void a_stalled_attempt_leaves_time_for_another(void **state) {
    (void)state;
    for (enum store_op op = STORE_LIST; op <= STORE_VERSIONING; op++) {
        int64_t first = stall_limit_ms(op, 0, 120000, 120000);
        assert_in_range(first, 10000, 60000);
        assert_int_equal(stall_limit_ms(op, 1, 120000, 120000), 2 * first);
        assert_int_equal(stall_limit_ms(op, 9, 120000, 5000), 5000);
    }
}

/* Has seen 100 reads that took `usual_ms`, the last of them begun at 10 s. */
static struct hedging used_to(int64_t usual_ms) {
    struct hedging hedging = {0};
    for (int i = 0; i < 100; i++)
        hedging_note_answer(&hedging, STORE_GET, 10000 * MS, (10000 + usual_ms) * MS, false);
    return hedging;
}

static void only_an_outlier_is_sent_again(void **state) {
    (void)state;
    static const struct {
        const char *name;
        int64_t usual_ms, since_ms, silent_ms;
        unsigned others;
        enum store_priority priority;
        bool want;
    } cases[] = {
        {"a hiccup", 20, 9990, 200, 60, STORE_WAITED, false},
        {"overtaken", 20, 9990, 400, 60, STORE_WAITED, true},
        {"all are slow", 20, 10010, 900, 60, STORE_WAITED, false},
        {"all are stuck", 20, 10010, 1500, 60, STORE_WAITED, true},
        {"alone", 20, 10010, 400, 0, STORE_WAITED, true},
        {"a slow link", 400, 9990, 1200, 0, STORE_WAITED, false},
        {"nobody waits", 20, 9990, 400, 0, STORE_BACKGROUND, false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct hedging hedging = used_to(cases[i].usual_ms);
        struct silent_read read = {STORE_GET, cases[i].priority, cases[i].since_ms * MS,
                                   cases[i].others};
        if (hedging_grant(&hedging, read, read.since_us + cases[i].silent_ms * MS) != cases[i].want)
            fail_msg("%s", cases[i].name);
    }
}

static void copies_that_lose_are_a_small_share(void **state) {
    (void)state;
    struct hedging hedging = used_to(20);
    unsigned copies = 0;
    for (int i = 0; i < 1000; i++) {
        copies += hedging_grant(&hedging, (struct silent_read){.op = STORE_GET}, 60000 * MS);
        hedging_note_answer(&hedging, STORE_GET, 0, 20 * MS, false);
    }
    assert_in_range(copies, 50, 60);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_priority_leaves_room_for_the_one_before),
        cmocka_unit_test(slow_down_narrows_the_window_and_success_widens_it),
        cmocka_unit_test(pauses_grow_vary_and_stay_short),
        cmocka_unit_test(a_stalled_attempt_leaves_time_for_another),
        cmocka_unit_test(only_an_outlier_is_sent_again),
        cmocka_unit_test(copies_that_lose_are_a_small_share),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
