#include "base/mem.h"
#include "gc/reaper/schedule.h"
#include "tests/support/fake_clock.h"
#include "tests/support/unit.h"

#define MINUTE_US (MINUTE_MS * 1000)

static const struct reaper_options on = {.mode = REAP_ON, .interval_ms = 3 * MINUTE_MS};

/* Plays the dispatcher for `minutes`, from a pass at minute 0, and compares the minutes of the
 * full passes. Returns the number of checks. `after_pass` is what each pass finds. */
static unsigned play(struct table_schedule table, struct table_schedule after_pass,
                     const struct reaper_options *options, unsigned minutes, const char *want) {
    struct fake_clock time;
    fake_clock_init(&time, 0);
    table.visited = true;
    table.used_us = table.passed_us = table.visited_us = time.steady_us;
    struct buf passes = {0};
    unsigned checks = 0;
    for (unsigned minute = 1; minute <= minutes; minute++) {
        fake_clock_advance(&time, MINUTE_MS);
        struct moment now = {time.steady_us, time.now_ms,
                             options->mode == REAP_ON &&
                                 schedule_window_is_open(options, minute % (24 * 60))};
        struct visit visit = schedule_visit(&table, options, now);
        if (visit.at_us > now.steady_us)
            continue;
        if (visit.kind == VISIT_PASS) {
            buf_printf(&passes, "%u ", minute);
            struct table_schedule before = table;
            table = after_pass;
            table.visited = true;
            table.used_us = before.used_us;
            table.setbacks = after_pass.setbacks ? before.setbacks + 1 : 0;
            table.passed_us = now.steady_us;
        }
        checks += visit.kind == VISIT_CHECK;
        table.visited_us = now.steady_us;
    }
    assert_string_equal(buf_text(&passes), want);
    buf_free(&passes);
    return checks;
}

static const struct table_schedule idle = {.has_tip = true};

static struct table_schedule due_at(int64_t minute) {
    return (struct table_schedule){.has_tip = true, .has_due = true, .due_ms = minute * MINUTE_MS};
}

static void a_new_table_is_passed_over_at_once(void **state) {
    (void)state;
    struct visit visit = schedule_visit(&(struct table_schedule){0}, &on, (struct moment){0});
    assert_int_equal(visit.kind, VISIT_PASS);
    assert_true(visit.at_us <= 0);
}

static void an_idle_table_is_checked_each_interval_and_listed_twice_a_day(void **state) {
    (void)state;
    assert_int_equal(play(idle, idle, &on, 24 * 60, "720 1440 "), 24 * 20 - 2);
}

static void garbage_goes_when_it_is_due_with_no_new_write(void **state) {
    (void)state;
    play(due_at(31), idle, &on, 60, "31 ");
    play(due_at(INT64_MAX / MINUTE_MS), idle, &on, 60, "");
}

static void passes_are_never_closer_than_the_interval(void **state) {
    (void)state;
    struct table_schedule busy = {.has_tip = true, .committed = true};
    play(busy, busy, &on, 10, "3 6 9 ");
    play(due_at(0), due_at(0), &on, 10, "3 6 9 ");
    play((struct table_schedule){0}, (struct table_schedule){0}, &on, 10, "3 6 9 ");
}

static void a_commit_does_not_wait_for_the_next_check(void **state) {
    (void)state;
    struct table_schedule table = {
        .visited = true, .visited_us = 60 * MINUTE_US, .has_tip = true, .committed = true};
    struct visit visit =
        schedule_visit(&table, &on, (struct moment){.steady_us = table.visited_us});
    assert_int_equal(visit.kind, VISIT_PASS);
    assert_true(visit.at_us <= table.visited_us);
}

static void due_garbage_waits_for_the_window_without_being_listed(void **state) {
    (void)state;
    struct reaper_options options = on;
    options.window_start = 100;
    options.window_end = 300;
    play(due_at(5), idle, &options, 400, "100 ");
}

static void a_refused_or_failing_table_is_tried_ever_more_rarely(void **state) {
    (void)state;
    struct table_schedule refused = {.setbacks = 1};
    play(refused, refused, &on, 240, "3 9 21 45 93 153 213 ");
}

static void report_mode_never_acts_on_garbage_and_drops_a_table_out_of_use(void **state) {
    (void)state;
    struct reaper_options report = on;
    report.mode = REAP_REPORT;
    assert_int_equal(play(due_at(5), idle, &report, 48 * 60, ""), 21);
}

static void a_window_may_wrap_around_midnight(void **state) {
    (void)state;
    static const struct {
        unsigned start, end, minute;
        bool open;
    } cases[] = {
        {60, 300, 59, false},  {60, 300, 60, true},     {60, 300, 299, true},
        {60, 300, 300, false}, {1380, 60, 1379, false}, {1380, 60, 1439, true},
        {1380, 60, 0, true},   {1380, 60, 60, false},   {0, 0, 700, true},
        {90, 90, 89, true},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct reaper_options options = {.window_start = cases[i].start,
                                         .window_end = cases[i].end};
        if (schedule_window_is_open(&options, cases[i].minute) != cases[i].open)
            fail_msg("case %zu", i);
    }
}

static void a_long_pass_yields_only_after_it_has_got_somewhere(void **state) {
    (void)state;
    assert_true(schedule_should_yield(&on, 0, 3 * MINUTE_US, 1));
    assert_false(schedule_should_yield(&on, 0, 2 * MINUTE_US, 1));
    assert_false(schedule_should_yield(&on, 0, 60 * MINUTE_US, 0));
    assert_false(schedule_should_yield(&on, 10 * MINUTE_US, 9 * MINUTE_US, 1));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_new_table_is_passed_over_at_once),
        cmocka_unit_test(an_idle_table_is_checked_each_interval_and_listed_twice_a_day),
        cmocka_unit_test(garbage_goes_when_it_is_due_with_no_new_write),
        cmocka_unit_test(passes_are_never_closer_than_the_interval),
        cmocka_unit_test(a_commit_does_not_wait_for_the_next_check),
        cmocka_unit_test(due_garbage_waits_for_the_window_without_being_listed),
        cmocka_unit_test(a_refused_or_failing_table_is_tried_ever_more_rarely),
        cmocka_unit_test(report_mode_never_acts_on_garbage_and_drops_a_table_out_of_use),
        cmocka_unit_test(a_window_may_wrap_around_midnight),
        cmocka_unit_test(a_long_pass_yields_only_after_it_has_got_somewhere),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
