#include "base/pool.h"
#include "gc/delete/lease.h"
#include "tests/gc/delete/scene.h"

#include <stdio.h>
#include <unistd.h>

#define LEASE "t/_tarn/lease"

static const struct delete_terms leased = {.lease_ms = MINUTE_MS};

static struct lease *take(struct scene *scene) {
    return lease_take(scene->store, &scene->time.clock, "t/", MINUTE_MS);
}

static void put_lease_of_another(struct scene *scene, int version, int64_t lasts_ms) {
    struct buf text = {0};
    buf_printf(&text, "{\"version\":%d,\"holder\":\"other\",\"expires_ms\":%lld}", version,
               (long long)scene->time.now_ms + lasts_ms);
    scene_put(scene, LEASE, text.data);
    buf_free(&text);
}

static void a_job_leaves_no_lease_behind(void **state) {
    struct scene *scene = *state;
    scene->job.terms = &leased;
    scene_put(scene, "t/live", "");
    scene_doom(scene, 2, 0);
    assert_ok(scene_run(scene), scene->err);
    assert_int_equal(fault_store_count(scene->store, FAULT_OP(STORE_PUT)), 1);
    assert_int_equal(scene_count(scene, "t/", ""), 1);
}

static void a_dead_holder_is_waited_for_and_then_replaced(void **state) {
    struct scene *scene = *state;
    scene->job.terms = &leased;
    put_lease_of_another(scene, 1, MINUTE_MS);
    scene_doom(scene, 2, 0);
    assert_ok(scene_run(scene), scene->err);
    assert_int_equal(scene->result.end, DELETE_LEASED);
    assert_int_equal(scene_delete_requests(scene), 0);

    fake_clock_advance(&scene->time, 2 * MINUTE_MS);
    scene_doom(scene, 2, 0);
    assert_ok(scene_run(scene), scene->err);
    assert_int_equal(scene->result.deleted.files, 2);
}

static void a_lease_that_cannot_be_read_is_honoured_but_not_for_good(void **state) {
    struct scene *scene = *state;
    put_lease_of_another(scene, 2, -MINUTE_MS);
    assert_null(take(scene));
    scene_put(scene, LEASE, "{");
    assert_null(take(scene));
    fake_clock_advance(&scene->time, HOUR_MS);
    struct lease *lease = take(scene);
    assert_non_null(lease);
    lease_release(lease);
}

static void take_it_over(void *context, const struct store_request *request) {
    (void)request;
    put_lease_of_another(context, 1, MINUTE_MS);
}

static void a_holder_that_was_replaced_stops_at_its_next_batch(void **state) {
    struct scene *scene = *state;
    scene->job.terms = &leased;
    scene->policy.delete_batch = 1;
    scene_doom(scene, 3, 0);
    fault_store_add(
        scene->store,
        (struct fault){.ops = FAULT_OP(STORE_DELETE), .before = take_it_over, .context = scene});
    assert_ok(scene_run(scene), scene->err);
    assert_int_equal(scene->result.end, DELETE_LEASED);
    assert_int_equal(scene->result.deleted.files, 1);
    assert_true(scene_holds(scene, LEASE, NULL));
}

static void delete_file_0(void *context, const struct store_request *request) {
    (void)request;
    const struct scene *scene = context;
    char path[1024];
    (void)snprintf(path, sizeof path, "%s/%s", scene->bucket, scene_key(0).text);
    assert_int_equal(unlink(path), 0);
}

static void what_the_last_holder_deleted_is_not_counted_again(void **state) {
    struct scene *scene = *state;
    scene->job.terms = &leased;
    scene_doom(scene, 2, 0);
    scene_doom(scene, 1, 1);
    fault_store_add(scene->store, (struct fault){.ops = FAULT_OP(STORE_PUT),
                                                 .times = 1,
                                                 .before = delete_file_0,
                                                 .context = scene});
    assert_ok(scene_run(scene), scene->err);
    assert_int_equal(scene->result.deleted.files, 2);
    assert_int_equal(scene_count(scene, "t/", ".parquet"), 0);
}

static void work_goes_on_where_a_lease_cannot_be_written(void **state) {
    struct scene *scene = *state;
    scene->job.terms = &leased;
    scene_doom(scene, 2, 0);
    fault_store_add(scene->store, (struct fault){.ops = FAULT_OP(STORE_PUT), .error = ERR_DENIED});
    assert_ok(scene_run(scene), scene->err);
    assert_int_equal(scene->result.deleted.files, 2);
}

static void a_lease_is_renewed_while_its_holder_is_busy(void **state) {
    struct scene *scene = *state;
    struct lease *lease = lease_take(scene->store, &scene->time.clock, "t/", 30);
    assert_non_null(lease);
    fault_store_add(scene->store,
                    (struct fault){.ops = FAULT_OP(STORE_PUT), .times = 1, .hold = true});
    fake_clock_advance(&scene->time, MINUTE_MS);
    assert_true(fault_store_wait_held(scene->store, 1));
    fault_store_release(scene->store);
    assert_true(lease_check(lease));
    assert_null(take(scene));
    lease_release(lease);
}

static void *take_in_thread(void *scene) {
    return take(scene);
}

static void of_hosts_that_race_exactly_one_wins(void **state) {
    struct scene *scene = *state;
    enum { HOSTS = 6, RACES = 10 };
    for (int race = 0; race < RACES; race++) {
        if (race % 2 == 1)
            put_lease_of_another(scene, 1, -MINUTE_MS);
        pthread_t threads[HOSTS];
        void *leases[HOSTS];
        int winners = 0;
        for (int i = 0; i < HOSTS; i++)
            threads[i] = thread_start("host", take_in_thread, scene);
        for (int i = 0; i < HOSTS; i++)
            pthread_join(threads[i], &leases[i]);
        for (int i = 0; i < HOSTS; i++) {
            winners += leases[i] != NULL;
            lease_release(leases[i]);
        }
        assert_int_equal(winners, 1);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCENE_TEST(a_job_leaves_no_lease_behind),
        SCENE_TEST(a_dead_holder_is_waited_for_and_then_replaced),
        SCENE_TEST(a_lease_that_cannot_be_read_is_honoured_but_not_for_good),
        SCENE_TEST(a_holder_that_was_replaced_stops_at_its_next_batch),
        SCENE_TEST(what_the_last_holder_deleted_is_not_counted_again),
        SCENE_TEST(work_goes_on_where_a_lease_cannot_be_written),
        SCENE_TEST(a_lease_is_renewed_while_its_holder_is_busy),
        SCENE_TEST(of_hosts_that_race_exactly_one_wins),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
