#include "base/pool.h"
#include "gc/delete/lease.h"
#include "tests/gc/delete/rig.h"

#include <stdio.h>
#include <unistd.h>

#define LEASE "t/_tarn/lease"

static const struct delete_terms leased = {.lease_ms = MINUTE_MS};

static struct lease *take(struct rig *rig) {
    return lease_take(rig->store, &rig->time.clock, "t/", MINUTE_MS);
}

static void put_lease_of_another(struct rig *rig, int version, int64_t lasts_ms) {
    struct buf text = {0};
    buf_printf(&text, "{\"version\":%d,\"holder\":\"other\",\"expires_ms\":%lld}", version,
               (long long)rig->time.now_ms + lasts_ms);
    rig_put(rig, LEASE, text.data);
    buf_free(&text);
}

static void a_job_leaves_no_lease_behind(void **state) {
    struct rig *rig = *state;
    rig->job.terms = &leased;
    rig_put(rig, "t/live", "");
    rig_doom(rig, 2, 0);
    assert_ok(rig_run(rig), rig->err);
    assert_int_equal(fault_store_count(rig->store, FAULT_OP(STORE_PUT)), 1);
    assert_int_equal(rig_count(rig, "t/", ""), 1);
}

static void a_dead_holder_is_waited_for_and_then_replaced(void **state) {
    struct rig *rig = *state;
    rig->job.terms = &leased;
    put_lease_of_another(rig, 1, MINUTE_MS);
    rig_doom(rig, 2, 0);
    assert_ok(rig_run(rig), rig->err);
    assert_int_equal(rig->result.end, DELETE_LEASED);
    assert_int_equal(rig_delete_requests(rig), 0);

    fake_clock_advance(&rig->time, 2 * MINUTE_MS);
    rig_doom(rig, 2, 0);
    assert_ok(rig_run(rig), rig->err);
    assert_int_equal(rig->result.deleted.files, 2);
}

static void a_lease_that_cannot_be_read_is_honoured_but_not_for_good(void **state) {
    struct rig *rig = *state;
    put_lease_of_another(rig, 2, -MINUTE_MS);
    assert_null(take(rig));
    rig_put(rig, LEASE, "{");
    assert_null(take(rig));
    fake_clock_advance(&rig->time, HOUR_MS);
    struct lease *lease = take(rig);
    assert_non_null(lease);
    lease_release(lease);
}

static void take_it_over(void *context, const struct store_request *request) {
    (void)request;
    put_lease_of_another(context, 1, MINUTE_MS);
}

static void a_holder_that_was_replaced_stops_at_its_next_batch(void **state) {
    struct rig *rig = *state;
    rig->job.terms = &leased;
    rig->policy.delete_batch = 1;
    rig_doom(rig, 3, 0);
    fault_store_add(
        rig->store,
        (struct fault){.ops = FAULT_OP(STORE_DELETE), .before = take_it_over, .context = rig});
    assert_ok(rig_run(rig), rig->err);
    assert_int_equal(rig->result.end, DELETE_LEASED);
    assert_int_equal(rig->result.deleted.files, 1);
    assert_true(rig_holds(rig, LEASE, NULL));
}

static void delete_file_0(void *context, const struct store_request *request) {
    (void)request;
    const struct rig *rig = context;
    char path[1024];
    (void)snprintf(path, sizeof path, "%s/%s", rig->bucket, rig_key(0).text);
    assert_int_equal(unlink(path), 0);
}

static void what_the_last_holder_deleted_is_not_counted_again(void **state) {
    struct rig *rig = *state;
    rig->job.terms = &leased;
    rig_doom(rig, 2, 0);
    rig_doom(rig, 1, 1);
    fault_store_add(rig->store, (struct fault){.ops = FAULT_OP(STORE_PUT),
                                               .times = 1,
                                               .before = delete_file_0,
                                               .context = rig});
    assert_ok(rig_run(rig), rig->err);
    assert_int_equal(rig->result.deleted.files, 2);
    assert_int_equal(rig->result.left, 0);
}

static void work_goes_on_where_a_lease_cannot_be_written(void **state) {
    struct rig *rig = *state;
    rig->job.terms = &leased;
    rig_doom(rig, 2, 0);
    fault_store_add(rig->store, (struct fault){.ops = FAULT_OP(STORE_PUT), .error = ERR_DENIED});
    assert_ok(rig_run(rig), rig->err);
    assert_int_equal(rig->result.deleted.files, 2);
}

static void a_lease_is_renewed_while_its_holder_is_busy(void **state) {
    struct rig *rig = *state;
    struct lease *lease = lease_take(rig->store, &rig->time.clock, "t/", 30);
    assert_non_null(lease);
    fault_store_add(rig->store,
                    (struct fault){.ops = FAULT_OP(STORE_PUT), .times = 1, .hold = true});
    fake_clock_advance(&rig->time, MINUTE_MS);
    assert_true(fault_store_wait_held(rig->store, 1));
    fault_store_release(rig->store);
    assert_true(lease_check(lease));
    assert_null(take(rig));
    lease_release(lease);
}

static void *take_in_thread(void *rig) {
    return take(rig);
}

static void of_hosts_that_race_exactly_one_wins(void **state) {
    struct rig *rig = *state;
    enum { HOSTS = 6, RACES = 10 };
    for (int race = 0; race < RACES; race++) {
        if (race % 2 == 1)
            put_lease_of_another(rig, 1, -MINUTE_MS);
        pthread_t threads[HOSTS];
        void *leases[HOSTS];
        int winners = 0;
        for (int i = 0; i < HOSTS; i++)
            threads[i] = thread_start("host", take_in_thread, rig);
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
        RIG_TEST(a_job_leaves_no_lease_behind),
        RIG_TEST(a_dead_holder_is_waited_for_and_then_replaced),
        RIG_TEST(a_lease_that_cannot_be_read_is_honoured_but_not_for_good),
        RIG_TEST(a_holder_that_was_replaced_stops_at_its_next_batch),
        RIG_TEST(what_the_last_holder_deleted_is_not_counted_again),
        RIG_TEST(work_goes_on_where_a_lease_cannot_be_written),
        RIG_TEST(a_lease_is_renewed_while_its_holder_is_busy),
        RIG_TEST(of_hosts_that_race_exactly_one_wins),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
