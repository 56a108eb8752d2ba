#include "base/mem.h"
#include "gc/delete/hold.h"
#include "tests/gc/delete/scene.h"

#include <unistd.h>

#define DELETES FAULT_OP(STORE_DELETE)

static size_t files_left(struct scene *scene) {
    return scene_count(scene, "t/", ".parquet");
}

static void nothing_to_delete_costs_no_request(void **state) {
    struct scene *scene = *state;
    scene->job.terms = &(struct delete_terms){.lease_ms = MINUTE_MS};
    scene->policy.trash_ms = DAY_MS;
    assert_ok(scene_run(scene), scene->err);
    assert_int_equal(fault_store_count(scene->store, 0), 0);
    assert_int_equal(scene->checks, 0);
}

static void each_batch_lies_between_two_checks_and_holds_commits(void **state) {
    struct scene *scene = *state;
    scene->policy.delete_batch = 2;
    scene_doom(scene, 3, 0);
    scene_put(scene, "t/live", "stays");
    assert_ok(scene_run(scene), scene->err);
    assert_string_equal(buf_text(&scene->events), "[c--][]c[c-][]c");
    assert_int_equal(scene_count(scene, "t/", ""), 1);
    assert_int_equal(scene_audited(scene, "deleted"), 3);

    struct deleter_stats stats;
    deleter_stats(scene->deleter, &stats);
    assert_int_equal(stats.deleted_files, 3);
    assert_int_equal(stats.deleted_bytes, 3 * strlen(scene_key(0).text));
    assert_int_equal(stats.delete_time.count, 2);
    assert_int_equal(stats.queued, 0);
    assert_true(stats.deletes_per_second > 0);
}

static void a_quiet_table_gets_parallel_requests_after_the_first(void **state) {
    struct scene *scene = *state;
    scene_doom(scene, 2500, 0);
    assert_ok(scene_run(scene), scene->err);
    assert_int_equal(files_left(scene), 0);
    assert_int_equal(scene_delete_requests(scene), 3);
    assert_int_equal(scene->checks, 4);
}

static void a_table_that_never_rests_is_reaped_one_request_at_a_time(void **state) {
    struct scene *scene = *state;
    scene->busy = true;
    scene_doom(scene, 2001, 0);
    assert_ok(scene_run(scene), scene->err);
    assert_int_equal(files_left(scene), 0);
    assert_int_equal(scene->checks, 6);
}

static void look_at_the_moment_of_delete(void *context, const struct store_request *request) {
    struct scene *scene = context;
    struct deleter_stats stats;
    deleter_stats(scene->deleter, &stats);
    buf_printf(&scene->events, "(%zu of %zu intended, %d queued)", scene_audited(scene, "intended"),
               request->remove.count, (int)stats.queued);
}

static void the_intent_is_in_the_log_before_the_delete(void **state) {
    struct scene *scene = *state;
    scene_doom(scene, 2, 0);
    fault_store_add(
        scene->store,
        (struct fault){.ops = DELETES, .before = look_at_the_moment_of_delete, .context = scene});
    assert_ok(scene_run(scene), scene->err);
    assert_contains(buf_text(&scene->events), "(2 of 2 intended, 2 queued)");
}

static void nothing_goes_without_an_audit_log(void **state) {
    struct scene *scene = *state;
    scene_doom(scene, 2, 0);
    assert_int_equal(rmdir(scene->state), 0);
    assert_fails(scene_run(scene), scene->err, ERR_NOT_FOUND, "audit log");
    assert_int_equal(files_left(scene), 2);
}

static void a_file_that_a_new_commit_names_stays_and_so_does_its_metadata(void **state) {
    struct scene *scene = *state;
    scene->policy.delete_batch = 2;
    scene_doom(scene, 6, 0);
    scene_doom(scene, 1, 1);
    scene->commit_at = 1;
    strings_add(&scene->names, scene_key(1).text);
    strings_add(&scene->names, scene_key(5).text);
    assert_ok(scene_run(scene), scene->err);
    assert_true(scene_holds(scene, scene_key(1).text, NULL) &&
                scene_holds(scene, scene_key(5).text, NULL));
    assert_true(scene_holds(scene, scene_key(6).text, NULL));
    assert_int_equal(scene->result.deleted.files, 4);
    assert_int_equal(files_left(scene), 3);
    assert_int_equal(scene_audited(scene, "kept"), 2);
}

static void a_retry_checks_the_tip_again(void **state) {
    struct scene *scene = *state;
    scene_doom(scene, 2, 0);
    fault_store_add(scene->store,
                    (struct fault){.ops = DELETES, .times = 1, .error = ERR_TRANSIENT});
    scene->commit_at = 3;
    strings_add(&scene->names, scene_key(0).text);
    assert_ok(scene_run(scene), scene->err);
    assert_true(scene_holds(scene, scene_key(0).text, NULL));
    assert_int_equal(scene->result.deleted.files, 1);
    assert_int_equal(scene_audited(scene, "restored"), 0);
    assert_int_equal(scene->result.notes.count, 0);
}

/* With batches of one, file 0 goes between checks 1 and 2. */
static void run_with_a_commit_that_names_file_0(struct scene *scene, unsigned check, bool trash) {
    scene->policy = (struct gc_policy){.delete_batch = 1, .trash_ms = trash ? DAY_MS : 0};
    scene->checks = 0;
    scene->commit_at = check;
    strings_add(&scene->names, scene_key(0).text);
    scene_doom(scene, 3, 0);
    if (trash)
        assert_ok(scene_run(scene), scene->err);
    else
        assert_fails(scene_run(scene), scene->err, ERR_IO, scene_key(0).text);
}

static void a_commit_that_slips_in_gets_its_file_back_from_the_trash(void **state) {
    struct scene *scene = *state;
    for (unsigned check = 2; check <= 6; check++) {
        run_with_a_commit_that_names_file_0(scene, check, true);
        assert_true(scene_holds(scene, scene_key(0).text, scene_key(0).text));
        assert_int_equal(files_left(scene), 1);
        assert_int_equal(scene_audited(scene, "restored"), check - 1);
        assert_contains(scene->result.notes.items[0], "brought back");
    }
}

static void without_a_trash_such_a_commit_fails_the_pass_and_names_the_key(void **state) {
    struct scene *scene = *state;
    for (unsigned check = 2; check <= 6; check++) {
        run_with_a_commit_that_names_file_0(scene, check, false);
        assert_int_equal(scene->result.failed.count, 1);
        assert_string_equal(scene->result.failed.items[0], scene_key(0).text);
        assert_int_equal(scene->result.deleted.files, check / 2);
    }
}

static void a_delete_whose_reply_was_lost_is_rescued_too(void **state) {
    struct scene *scene = *state;
    fault_store_add(
        scene->store,
        (struct fault){.ops = DELETES, .times = 1, .error = ERR_TRANSIENT, .lose_reply = true});
    run_with_a_commit_that_names_file_0(scene, 2, true);
    assert_true(scene_holds(scene, scene_key(0).text, scene_key(0).text));
}

static void a_table_that_cannot_be_read_any_more_loses_nothing(void **state) {
    struct scene *scene = *state;
    scene->unreadable = true;
    scene->policy = (struct gc_policy){.delete_batch = 2, .trash_ms = DAY_MS};
    for (unsigned check = 1; check <= 2; check++) {
        scene->checks = 0;
        scene->commit_at = check;
        scene_doom(scene, 4, 0);
        assert_fails(scene_run(scene), scene->err, ERR_UNSUPPORTED, "unknown feature");
        assert_int_equal(files_left(scene), 4);
        assert_int_equal(scene->result.deleted.files, 0);
    }
}

static void only_the_keys_that_failed_are_sent_again(void **state) {
    struct scene *scene = *state;
    scene_doom(scene, 5, 0);
    fault_store_add(scene->store,
                    (struct fault){.ops = DELETES, .times = 1, .error = ERR_THROTTLED});
    fault_store_add(scene->store, (struct fault){.ops = DELETES,
                                                 .key_has = "0003",
                                                 .times = 1,
                                                 .error = ERR_TRANSIENT,
                                                 .per_key = true});
    assert_ok(scene_run(scene), scene->err);
    assert_contains(buf_text(&scene->events), "[c----][]c[c-]");
    assert_int_equal(scene->result.deleted.files, 5);
    assert_int_equal(scene_audited(scene, "deleted"), 5);
}

static void a_key_that_keeps_failing_is_reported_and_stops_later_stages(void **state) {
    struct scene *scene = *state;
    static const enum err_code errors[] = {ERR_DENIED, ERR_TRANSIENT, ERR_THROTTLED};
    scene->policy.delete_batch = 2;
    for (size_t i = 0; i < COUNT_OF(errors); i++) {
        scene_doom(scene, 4, 0);
        scene_doom(scene, 1, 1);
        fault_store_clear(scene->store);
        fault_store_add(
            scene->store,
            (struct fault){.ops = DELETES, .key_has = "0001", .error = errors[i], .per_key = true});
        assert_fails(scene_run(scene), scene->err, ERR_IO, scene_key(1).text);
        assert_int_equal(scene->result.deleted.files, 3);
        assert_int_equal(scene->result.failed.count, 1);
        assert_false(strings_contain(&scene->gone, scene_key(1).text));
        assert_true(scene_holds(scene, scene_key(4).text, NULL));
        assert_int_equal(scene_audited(scene, "failed"), i + 1);
        assert_int_equal(scene->result.notes.count, 1);
        assert_contains(scene->result.notes.items[0],
                        "1 expired metadata or trash file(s) wait for 1 ");
    }
}

static void a_store_that_refuses_a_whole_request_is_not_asked_again(void **state) {
    struct scene *scene = *state;
    scene->policy.delete_batch = 2;
    scene_doom(scene, 6, 0);
    fault_store_add(scene->store, (struct fault){.ops = DELETES, .error = ERR_DENIED});
    assert_fails(scene_run(scene), scene->err, ERR_DENIED, "");
    assert_int_equal(scene_delete_requests(scene), 1);
    assert_int_equal(files_left(scene), 6);
}

static int64_t ms_to_delete(struct scene *scene, size_t count) {
    scene_doom(scene, count, 0);
    int64_t before_us = scene->time.steady_us;
    assert_ok(scene_run(scene), scene->err);
    assert_int_equal(scene->result.deleted.files, count);
    return (scene->time.steady_us - before_us) / 1000;
}

static void the_rate_holds_from_one_job_to_the_next(void **state) {
    struct scene *scene = *state;
    scene->policy.max_delete_rate = 8;
    assert_int_equal(ms_to_delete(scene, 18), 2000);
    assert_int_equal(ms_to_delete(scene, 8), 1000);
}

static void slow_down_spaces_out_the_batches_for_a_while(void **state) {
    struct scene *scene = *state;
    scene->policy.delete_batch = 1;
    assert_int_equal(ms_to_delete(scene, 3), 0);
    fault_store_add(scene->store,
                    (struct fault){.ops = DELETES, .times = 4, .error = ERR_THROTTLED});
    assert_true(ms_to_delete(scene, 1) >= 100 + 200 + 400 + 800);
    assert_true(ms_to_delete(scene, 12) > 1000);
    assert_int_equal(ms_to_delete(scene, 3), 0);
}

static void an_open_file_stays(void **state) {
    struct scene *scene = *state;
    scene->open_key = "t/0001.parquet";
    scene->policy.trash_ms = DAY_MS;
    scene_doom(scene, 3, 0);
    assert_ok(scene_run(scene), scene->err);
    assert_true(scene_holds(scene, scene->open_key, NULL));
    assert_int_equal(files_left(scene), 1);
    assert_int_equal(fault_store_count(scene->store, FAULT_OP(STORE_COPY)), 2);
}

static void nothing_goes_while_a_folder_is_renamed(void **state) {
    struct scene *scene = *state;
    scene->renaming = true;
    scene_doom(scene, 2, 0);
    assert_ok(scene_run(scene), scene->err);
    assert_int_equal(scene->result.end, DELETE_PAUSED);
    assert_int_equal(files_left(scene), 2);
}

static void files_of_an_old_listing_are_looked_at_again(void **state) {
    struct scene *scene = *state;
    scene_doom(scene, 3, 0);
    scene_put(scene, "t/\xc3\xa9", "ends in a letter of two bytes");
    scene_doom_key(scene, "t/\xc3\xa9", 1);
    scene_put(scene, scene_key(1).text, "written again");
    char *path = xasprintf("%s/%s", scene->bucket, scene_key(2).text);
    assert_int_equal(unlink(path), 0);
    free(path);
    fake_clock_advance(&scene->time, HOUR_MS);
    assert_ok(scene_run(scene), scene->err);
    assert_true(scene_holds(scene, scene_key(1).text, "written again"));
    assert_int_equal(scene->result.deleted.files, 1);
    assert_int_equal(scene_count(scene, "t/", ""), 2);

    scene_doom_key(scene, "t/\xc3\xa9", 0);
    assert_ok(scene_run(scene), scene->err);
    assert_int_equal(scene->result.deleted.files, 1);
}

static void place_hold(void *context, const struct store_request *request) {
    (void)request;
    struct scene *scene = context;
    struct err err;
    assert_ok(hold_place(scene->deleter, "t/", HOUR_MS, &err), err);
}

static void a_hold_stops_a_running_job_until_it_ends(void **state) {
    struct scene *scene = *state;
    scene->policy.delete_batch = 1;
    scene_doom(scene, 3, 0);
    fault_store_add(
        scene->store,
        (struct fault){.ops = DELETES, .times = 1, .before = place_hold, .context = scene});
    assert_ok(scene_run(scene), scene->err);
    assert_int_equal(scene->result.end, DELETE_HELD);
    assert_int_equal(files_left(scene), 2);

    fake_clock_advance(&scene->time, 2 * HOUR_MS);
    ms_to_delete(scene, 3);

    scene_put(scene, "t/_tarn/holds/a.1.v2-hold", "of a newer release");
    scene_doom(scene, 1, 0);
    assert_ok(scene_run(scene), scene->err);
    assert_int_equal(scene->result.end, DELETE_HELD);
}

static int be_overtaken_by_an_undelete(void *context, char **reason, struct err *err) {
    (void)reason;
    const struct scene *scene = context;
    return hold_place(scene->deleter, "t/", HOUR_MS, err);
}

static void a_hold_that_comes_during_the_formats_own_look_is_seen(void **state) {
    struct scene *scene = *state;
    scene->job.find_hold = be_overtaken_by_an_undelete;
    scene_doom(scene, 1, 0);
    assert_ok(scene_run(scene), scene->err);
    assert_int_equal(scene->result.end, DELETE_HELD);
    assert_int_equal(files_left(scene), 1);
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
    struct scene *scene = *state;
    scene->policy.delete_batch = 2;
    scene->job.terms = &(struct delete_terms){.proceed = until_two_are_gone};
    scene_doom(scene, 5, 0);
    assert_ok(scene_run(scene), scene->err);
    assert_int_equal(scene->result.end, DELETE_PAUSED);
    assert_int_equal(files_left(scene), 3);

    scene->job.terms = NULL;
    scene->job.progress = &(struct gc_progress){.step = step_until_two};
    scene_doom(scene, 5, 0);
    assert_fails(scene_run(scene), scene->err, ERR_CANCELLED, "stopped");
    assert_int_equal(files_left(scene), 3);
}

static void a_key_outside_the_table_is_never_deleted(void **state) {
    struct scene *scene = *state;
    scene_put(scene, "t_old/a", "a");
    scene_doom_key(scene, "t_old/a", 0);
    assert_fails(scene_run(scene), scene->err, ERR_INVALID, "outside the table");
    assert_true(scene_holds(scene, "t_old/a", "a"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCENE_TEST(nothing_to_delete_costs_no_request),
        SCENE_TEST(each_batch_lies_between_two_checks_and_holds_commits),
        SCENE_TEST(a_quiet_table_gets_parallel_requests_after_the_first),
        SCENE_TEST(a_table_that_never_rests_is_reaped_one_request_at_a_time),
        SCENE_TEST(the_intent_is_in_the_log_before_the_delete),
        SCENE_TEST(nothing_goes_without_an_audit_log),
        SCENE_TEST(a_file_that_a_new_commit_names_stays_and_so_does_its_metadata),
        SCENE_TEST(a_retry_checks_the_tip_again),
        SCENE_TEST(a_commit_that_slips_in_gets_its_file_back_from_the_trash),
        SCENE_TEST(without_a_trash_such_a_commit_fails_the_pass_and_names_the_key),
        SCENE_TEST(a_delete_whose_reply_was_lost_is_rescued_too),
        SCENE_TEST(a_table_that_cannot_be_read_any_more_loses_nothing),
        SCENE_TEST(only_the_keys_that_failed_are_sent_again),
        SCENE_TEST(a_key_that_keeps_failing_is_reported_and_stops_later_stages),
        SCENE_TEST(a_store_that_refuses_a_whole_request_is_not_asked_again),
        SCENE_TEST(the_rate_holds_from_one_job_to_the_next),
        SCENE_TEST(slow_down_spaces_out_the_batches_for_a_while),
        SCENE_TEST(an_open_file_stays),
        SCENE_TEST(nothing_goes_while_a_folder_is_renamed),
        SCENE_TEST(files_of_an_old_listing_are_looked_at_again),
        SCENE_TEST(a_hold_stops_a_running_job_until_it_ends),
        SCENE_TEST(a_hold_that_comes_during_the_formats_own_look_is_seen),
        SCENE_TEST(a_job_can_be_paused_or_cancelled_between_batches),
        SCENE_TEST(a_key_outside_the_table_is_never_deleted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
