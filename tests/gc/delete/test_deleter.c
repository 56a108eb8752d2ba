#include "base/mem.h"
#include "gc/undo/hold.h"
#include "tests/gc/delete/rig.h"

#include <unistd.h>

#define DELETES FAULT_OP(STORE_DELETE)

static size_t files_left(struct rig *rig) {
    return rig_count(rig, "t/", ".parquet");
}

static void nothing_to_delete_costs_no_request(void **state) {
    struct rig *rig = *state;
    rig->job.terms = &(struct delete_terms){.lease_ms = MINUTE_MS};
    rig->policy.trash_ms = DAY_MS;
    assert_ok(rig_run(rig), rig->err);
    assert_int_equal(fault_store_count(rig->store, 0), 0);
    assert_int_equal(rig->checks, 0);
}

static void each_batch_lies_between_two_checks_and_holds_commits(void **state) {
    struct rig *rig = *state;
    rig->policy.delete_batch = 2;
    rig_doom(rig, 3, 0);
    rig_put(rig, "t/live", "stays");
    assert_ok(rig_run(rig), rig->err);
    assert_string_equal(buf_text(&rig->events), "[c--][]c[c-][]c");
    assert_int_equal(rig_count(rig, "t/", ""), 1);
    assert_int_equal(rig_audited(rig, "deleted"), 3);

    struct deleter_stats stats;
    deleter_stats(rig->deleter, &stats);
    assert_int_equal(stats.deleted_files, 3);
    assert_int_equal(stats.deleted_bytes, 3 * strlen(rig_key(0).text));
    assert_int_equal(stats.delete_time.count, 2);
    assert_int_equal(stats.queued, 0);
    assert_true(stats.deletes_per_second > 0);
}

static void a_quiet_table_gets_parallel_requests_after_the_first(void **state) {
    struct rig *rig = *state;
    rig_doom(rig, 2001, 0);
    assert_ok(rig_run(rig), rig->err);
    assert_int_equal(files_left(rig), 0);
    assert_int_equal(rig_delete_requests(rig), 3);
    assert_int_equal(rig->checks, 4);
}

static void a_table_that_never_rests_is_reaped_one_request_at_a_time(void **state) {
    struct rig *rig = *state;
    rig->busy = true;
    rig_doom(rig, 2001, 0);
    assert_ok(rig_run(rig), rig->err);
    assert_int_equal(files_left(rig), 0);
    assert_int_equal(rig->checks, 6);
}

static void look_at_the_moment_of_delete(void *context, const struct store_request *request) {
    struct rig *rig = context;
    struct deleter_stats stats;
    deleter_stats(rig->deleter, &stats);
    buf_printf(&rig->events, "(%zu of %zu intended, %d queued)", rig_audited(rig, "intended"),
               request->remove.count, (int)stats.queued);
}

static void the_intent_is_in_the_log_before_the_delete(void **state) {
    struct rig *rig = *state;
    rig_doom(rig, 2, 0);
    fault_store_add(
        rig->store,
        (struct fault){.ops = DELETES, .before = look_at_the_moment_of_delete, .context = rig});
    assert_ok(rig_run(rig), rig->err);
    assert_contains(buf_text(&rig->events), "(2 of 2 intended, 2 queued)");
}

static void nothing_goes_without_an_audit_log(void **state) {
    struct rig *rig = *state;
    rig_doom(rig, 2, 0);
    assert_int_equal(rmdir(rig->state), 0);
    assert_fails(rig_run(rig), rig->err, ERR_NOT_FOUND, "audit log");
    assert_int_equal(files_left(rig), 2);
}

static void a_file_that_a_new_commit_names_stays_and_so_does_its_metadata(void **state) {
    struct rig *rig = *state;
    rig->policy.delete_batch = 2;
    rig_doom(rig, 6, 0);
    rig_doom(rig, 1, 1);
    rig->commit_at = 1;
    strings_add(&rig->names, rig_key(1).text);
    strings_add(&rig->names, rig_key(5).text);
    assert_ok(rig_run(rig), rig->err);
    assert_true(rig_holds(rig, rig_key(1).text, NULL) && rig_holds(rig, rig_key(5).text, NULL));
    assert_true(rig_holds(rig, rig_key(6).text, NULL));
    assert_int_equal(rig->result.deleted.files, 4);
    assert_int_equal(rig->result.left, 3);
    assert_int_equal(rig_audited(rig, "kept"), 2);
}

static void a_retry_checks_the_tip_again(void **state) {
    struct rig *rig = *state;
    rig_doom(rig, 2, 0);
    fault_store_add(rig->store, (struct fault){.ops = DELETES, .times = 1, .error = ERR_TRANSIENT});
    rig->commit_at = 3;
    strings_add(&rig->names, rig_key(0).text);
    assert_ok(rig_run(rig), rig->err);
    assert_true(rig_holds(rig, rig_key(0).text, NULL));
    assert_int_equal(rig->result.deleted.files, 1);
    assert_int_equal(rig_audited(rig, "restored"), 0);
    assert_int_equal(rig->result.notes.count, 0);
}

/* With batches of one, file 0 goes between checks 1 and 2. */
static void run_with_a_commit_that_names_file_0(struct rig *rig, unsigned check, bool trash) {
    rig->policy = (struct gc_policy){.delete_batch = 1, .trash_ms = trash ? DAY_MS : 0};
    rig->checks = 0;
    rig->commit_at = check;
    strings_add(&rig->names, rig_key(0).text);
    rig_doom(rig, 3, 0);
    if (trash)
        assert_ok(rig_run(rig), rig->err);
    else
        assert_fails(rig_run(rig), rig->err, ERR_IO, rig_key(0).text);
}

static void a_commit_that_slips_in_gets_its_file_back_from_the_trash(void **state) {
    struct rig *rig = *state;
    for (unsigned check = 2; check <= 6; check++) {
        run_with_a_commit_that_names_file_0(rig, check, true);
        assert_true(rig_holds(rig, rig_key(0).text, rig_key(0).text));
        assert_int_equal(files_left(rig), 1);
        assert_int_equal(rig_audited(rig, "restored"), check - 1);
        assert_contains(rig->result.notes.items[0], "brought back");
    }
}

static void without_a_trash_such_a_commit_fails_the_pass_and_names_the_key(void **state) {
    struct rig *rig = *state;
    for (unsigned check = 2; check <= 6; check++) {
        run_with_a_commit_that_names_file_0(rig, check, false);
        assert_int_equal(rig->result.failed.count, 1);
        assert_string_equal(rig->result.failed.items[0], rig_key(0).text);
        assert_int_equal(rig->result.deleted.files, check / 2);
    }
}

static void a_delete_whose_reply_was_lost_is_rescued_too(void **state) {
    struct rig *rig = *state;
    fault_store_add(
        rig->store,
        (struct fault){.ops = DELETES, .times = 1, .error = ERR_TRANSIENT, .lose_reply = true});
    run_with_a_commit_that_names_file_0(rig, 2, true);
    assert_true(rig_holds(rig, rig_key(0).text, rig_key(0).text));
}

static void a_table_that_cannot_be_read_any_more_loses_nothing(void **state) {
    struct rig *rig = *state;
    rig->unreadable = true;
    rig->policy = (struct gc_policy){.delete_batch = 2, .trash_ms = DAY_MS};
    for (unsigned check = 1; check <= 2; check++) {
        rig->checks = 0;
        rig->commit_at = check;
        rig_doom(rig, 4, 0);
        assert_fails(rig_run(rig), rig->err, ERR_UNSUPPORTED, "unknown feature");
        assert_int_equal(files_left(rig), 4);
        assert_int_equal(rig->result.deleted.files, 0);
    }
}

static void only_the_keys_that_failed_are_sent_again(void **state) {
    struct rig *rig = *state;
    rig_doom(rig, 5, 0);
    fault_store_add(rig->store, (struct fault){.ops = DELETES, .times = 1, .error = ERR_THROTTLED});
    fault_store_add(rig->store, (struct fault){.ops = DELETES,
                                               .key_has = "0003",
                                               .times = 1,
                                               .error = ERR_TRANSIENT,
                                               .per_key = true});
    assert_ok(rig_run(rig), rig->err);
    assert_contains(buf_text(&rig->events), "[c----][]c[c-]");
    assert_int_equal(rig->result.deleted.files, 5);
    assert_int_equal(rig_audited(rig, "deleted"), 5);
}

static void a_key_that_keeps_failing_is_reported_and_stops_later_stages(void **state) {
    struct rig *rig = *state;
    static const enum err_code errors[] = {ERR_DENIED, ERR_TRANSIENT, ERR_THROTTLED};
    rig->policy.delete_batch = 2;
    for (size_t i = 0; i < COUNT_OF(errors); i++) {
        rig_doom(rig, 4, 0);
        rig_doom(rig, 1, 1);
        fault_store_clear(rig->store);
        fault_store_add(
            rig->store,
            (struct fault){.ops = DELETES, .key_has = "0001", .error = errors[i], .per_key = true});
        assert_fails(rig_run(rig), rig->err, ERR_IO, rig_key(1).text);
        assert_int_equal(rig->result.deleted.files, 3);
        assert_int_equal(rig->result.failed.count, 1);
        assert_false(strings_contain(&rig->gone, rig_key(1).text));
        assert_true(rig_holds(rig, rig_key(4).text, NULL));
        assert_int_equal(rig_audited(rig, "failed"), i + 1);
    }
}

static void a_store_that_refuses_a_whole_request_is_not_asked_again(void **state) {
    struct rig *rig = *state;
    rig->policy.delete_batch = 2;
    rig_doom(rig, 6, 0);
    fault_store_add(rig->store, (struct fault){.ops = DELETES, .error = ERR_DENIED});
    assert_fails(rig_run(rig), rig->err, ERR_DENIED, "");
    assert_int_equal(rig_delete_requests(rig), 1);
    assert_int_equal(rig->result.left, 6);
}

static int64_t ms_to_delete(struct rig *rig, size_t count) {
    rig_doom(rig, count, 0);
    int64_t before_us = rig->time.steady_us;
    assert_ok(rig_run(rig), rig->err);
    assert_int_equal(rig->result.deleted.files, count);
    return (rig->time.steady_us - before_us) / 1000;
}

static void the_rate_holds_from_one_job_to_the_next(void **state) {
    struct rig *rig = *state;
    rig->policy.max_delete_rate = 8;
    assert_int_equal(ms_to_delete(rig, 18), 2000);
    assert_int_equal(ms_to_delete(rig, 8), 1000);
}

static void slow_down_spaces_out_the_batches_for_a_while(void **state) {
    struct rig *rig = *state;
    rig->policy.delete_batch = 1;
    assert_int_equal(ms_to_delete(rig, 3), 0);
    fault_store_add(rig->store, (struct fault){.ops = DELETES, .times = 4, .error = ERR_THROTTLED});
    assert_true(ms_to_delete(rig, 1) >= 100 + 200 + 400 + 800);
    assert_true(ms_to_delete(rig, 12) > 1000);
    assert_int_equal(ms_to_delete(rig, 3), 0);
}

static void an_open_file_stays(void **state) {
    struct rig *rig = *state;
    rig->open_key = "t/0001.parquet";
    rig->policy.trash_ms = DAY_MS;
    rig_doom(rig, 3, 0);
    assert_ok(rig_run(rig), rig->err);
    assert_true(rig_holds(rig, rig->open_key, NULL));
    assert_int_equal(rig->result.left, 1);
    assert_int_equal(fault_store_count(rig->store, FAULT_OP(STORE_COPY)), 2);
}

static void nothing_goes_while_a_folder_is_renamed(void **state) {
    struct rig *rig = *state;
    rig->renaming = true;
    rig_doom(rig, 2, 0);
    assert_ok(rig_run(rig), rig->err);
    assert_int_equal(rig->result.end, DELETE_PAUSED);
    assert_int_equal(files_left(rig), 2);
}

static void files_of_an_old_listing_are_looked_at_again(void **state) {
    struct rig *rig = *state;
    rig_doom(rig, 3, 0);
    rig_put(rig, "t/\xc3\xa9", "ends in a letter of two bytes");
    rig_doom_key(rig, "t/\xc3\xa9", 1);
    rig_put(rig, rig_key(1).text, "written again");
    char *path = xasprintf("%s/%s", rig->bucket, rig_key(2).text);
    assert_int_equal(unlink(path), 0);
    free(path);
    fake_clock_advance(&rig->time, HOUR_MS);
    assert_ok(rig_run(rig), rig->err);
    assert_true(rig_holds(rig, rig_key(1).text, "written again"));
    assert_int_equal(rig->result.deleted.files, 1);
    assert_int_equal(rig->result.left, 2);

    rig_doom_key(rig, "t/\xc3\xa9", 0);
    assert_ok(rig_run(rig), rig->err);
    assert_int_equal(rig->result.deleted.files, 1);
}

static void place_hold(void *context, const struct store_request *request) {
    (void)request;
    struct rig *rig = context;
    struct err err;
    assert_ok(hold_place(rig->deleter, "t/", HOUR_MS, &err), err);
}

static void a_hold_stops_a_running_job_until_it_ends(void **state) {
    struct rig *rig = *state;
    rig->policy.delete_batch = 1;
    rig_doom(rig, 3, 0);
    fault_store_add(
        rig->store,
        (struct fault){.ops = DELETES, .times = 1, .before = place_hold, .context = rig});
    assert_ok(rig_run(rig), rig->err);
    assert_int_equal(rig->result.end, DELETE_HELD);
    assert_int_equal(files_left(rig), 2);

    fake_clock_advance(&rig->time, 2 * HOUR_MS);
    ms_to_delete(rig, 3);

    rig_put(rig, "t/_tarn/holds/a.1.v2-hold", "of a newer release");
    rig_doom(rig, 1, 0);
    assert_ok(rig_run(rig), rig->err);
    assert_int_equal(rig->result.end, DELETE_HELD);
}

static bool until_two_are_gone(void *context, uint64_t deleted) {
    (void)context;
    return deleted < 2;
}

static bool step_until_two(void *context, const char *stage, uint64_t done, uint64_t total) {
    (void)stage;
    assert_int_equal(total, 5);
    return until_two_are_gone(context, done);
}

static void a_job_can_be_paused_or_cancelled_between_batches(void **state) {
    struct rig *rig = *state;
    rig->policy.delete_batch = 2;
    rig->job.terms = &(struct delete_terms){.proceed = until_two_are_gone};
    rig_doom(rig, 5, 0);
    assert_ok(rig_run(rig), rig->err);
    assert_int_equal(rig->result.end, DELETE_PAUSED);
    assert_int_equal(rig->result.left, 3);

    rig->job.terms = NULL;
    rig->job.progress = &(struct gc_progress){.step = step_until_two};
    rig_doom(rig, 5, 0);
    assert_fails(rig_run(rig), rig->err, ERR_CANCELLED, "stopped");
    assert_int_equal(files_left(rig), 3);
}

static void a_key_outside_the_table_is_never_deleted(void **state) {
    struct rig *rig = *state;
    rig_put(rig, "t_old/a", "a");
    rig_doom_key(rig, "t_old/a", 0);
    assert_fails(rig_run(rig), rig->err, ERR_INVALID, "outside the table");
    assert_true(rig_holds(rig, "t_old/a", "a"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        RIG_TEST(nothing_to_delete_costs_no_request),
        RIG_TEST(each_batch_lies_between_two_checks_and_holds_commits),
        RIG_TEST(a_quiet_table_gets_parallel_requests_after_the_first),
        RIG_TEST(a_table_that_never_rests_is_reaped_one_request_at_a_time),
        RIG_TEST(the_intent_is_in_the_log_before_the_delete),
        RIG_TEST(nothing_goes_without_an_audit_log),
        RIG_TEST(a_file_that_a_new_commit_names_stays_and_so_does_its_metadata),
        RIG_TEST(a_retry_checks_the_tip_again),
        RIG_TEST(a_commit_that_slips_in_gets_its_file_back_from_the_trash),
        RIG_TEST(without_a_trash_such_a_commit_fails_the_pass_and_names_the_key),
        RIG_TEST(a_delete_whose_reply_was_lost_is_rescued_too),
        RIG_TEST(a_table_that_cannot_be_read_any_more_loses_nothing),
        RIG_TEST(only_the_keys_that_failed_are_sent_again),
        RIG_TEST(a_key_that_keeps_failing_is_reported_and_stops_later_stages),
        RIG_TEST(a_store_that_refuses_a_whole_request_is_not_asked_again),
        RIG_TEST(the_rate_holds_from_one_job_to_the_next),
        RIG_TEST(slow_down_spaces_out_the_batches_for_a_while),
        RIG_TEST(an_open_file_stays),
        RIG_TEST(nothing_goes_while_a_folder_is_renamed),
        RIG_TEST(files_of_an_old_listing_are_looked_at_again),
        RIG_TEST(a_hold_stops_a_running_job_until_it_ends),
        RIG_TEST(a_job_can_be_paused_or_cancelled_between_batches),
        RIG_TEST(a_key_outside_the_table_is_never_deleted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
