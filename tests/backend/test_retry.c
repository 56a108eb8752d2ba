/* The retry layer, over a fault layer, over a directory. */
#include "backend/local/local.h"
#include "backend/ops.h"
#include "backend/retry/retry.h"
#include "backend/waiter.h"
#include "base/mem.h"
#include "base/pool.h"
#include "tests/support/fake_clock.h"
#include "tests/support/fault_store.h"
#include "tests/support/unit.h"

#include <stdatomic.h>

enum { SIZE = 600 * 1000, SLOTS = 5, TIMEOUT_MS = 60000 };

/* Time stands still until run_clock(), so nothing depends on how busy the machine is. */
struct rig {
    struct fake_clock time;
    pthread_t clock_thread;
    atomic_bool clock_runs;
    char *folder;
    struct store *faults, *store;
    char data[SIZE];
    struct err err;
};

static void *advance_clock(void *argument) {
    struct rig *rig = argument;
    while (rig->clock_runs) {
        fake_clock_advance(&rig->time, 5);
        clock_system()->sleep_ms(clock_system(), 1);
    }
    return NULL;
}

static void run_clock(struct rig *rig) {
    rig->clock_runs = true;
    rig->clock_thread = thread_start("clock", advance_clock, rig);
}

static int set_up_with(void **state, bool hedge) {
    struct rig *rig = *state = xcalloc(1, sizeof *rig);
    fake_clock_init(&rig->time, DAY_MS);
    fake_clock_advance(&rig->time, 1);
    rig->folder = temp_folder_new();
    rng_fill(&(struct rng){1}, rig->data, SIZE);
    write_file(rig->folder, "f", rig->data, SIZE);
    struct store *local;
    assert_ok(local_store_open(&local, rig->folder, &rig->time.clock, &rig->err), rig->err);
    rig->faults = fault_store_wrap(local);
    rig->store =
        retry_wrap(rig->faults, (struct retry_options){TIMEOUT_MS, SLOTS, hedge}, &rig->time.clock);
    return 0;
}

static int set_up(void **state) {
    return set_up_with(state, false);
}

static int set_up_hedging(void **state) {
    return set_up_with(state, true);
}

static int tear_down(void **state) {
    struct rig *rig = *state;
    if (rig->store)
        rig->store->close(rig->store);
    if (atomic_exchange(&rig->clock_runs, false))
        pthread_join(rig->clock_thread, NULL);
    temp_folder_remove(rig->folder);
    free(rig);
    return 0;
}

static struct store_stats stats_of(struct rig *rig) {
    struct store_stats stats;
    rig->store->stats(rig->store, &stats);
    return stats;
}

static void assert_reads(struct rig *rig, const char *want, size_t length) {
    struct buf got = {0};
    assert_ok(store_read(rig->store, STORE_WAITED, "f", NULL, SIZE, &got, NULL, &rig->err),
              rig->err);
    assert_int_equal(got.length, length);
    assert_memory_equal(got.data, want, length);
    buf_free(&got);
}

static struct store_request head(enum store_priority priority) {
    return (struct store_request){.op = STORE_HEAD, .priority = priority, .key = "f"};
}

static struct store_request *take(struct waiter *waiter, enum err_code want) {
    struct store_request *request = waiter_take(waiter);
    assert_int_equal(request->err.code, want);
    store_request_discard(request);
    return request;
}

static void passing_failures_are_retried_and_others_are_not(void **state) {
    struct rig *rig = *state;
    run_clock(rig);
    fault_store_add(rig->faults, (struct fault){.error = ERR_TRANSIENT, .times = 2});
    fault_store_add(rig->faults, (struct fault){.error = ERR_THROTTLED, .times = 1});
    assert_reads(rig, rig->data, SIZE);
    fault_store_add(rig->faults, (struct fault){.error = ERR_DENIED});
    struct store_request request = head(STORE_WAITED);
    assert_fails(store_run(rig->store, &request, &rig->err), rig->err, ERR_DENIED, "HEAD f");
    assert_int_equal(fault_store_count(rig->faults, 0), 5);
    struct store_stats stats = stats_of(rig);
    assert_true(stats.retries == 3 && stats.throttled == 1 && stats.failures == 1);
}

static void an_outage_is_outlasted_until_the_time_out(void **state) {
    struct rig *rig = *state;
    struct waiter waiter = WAITER_INIT;
    struct store_request patient = head(STORE_WAITED), hasty = patient;
    hasty.timeout_ms = 500;
    fault_store_add(rig->faults, (struct fault){.error = ERR_TRANSIENT});
    waiter_submit(&waiter, rig->store, &patient);
    waiter_submit(&waiter, rig->store, &hasty);
    run_clock(rig);
    assert_ptr_equal(take(&waiter, ERR_TRANSIENT), &hasty);
    assert_contains(hasty.err.msg, "gave up after 500ms");
    assert_true(rig->time.steady_us >= 500 * INT64_C(1000));
    fault_store_clear(rig->faults);
    take(&waiter, ERR_NONE);
}

static void a_cut_read_gets_each_byte_once(void **state) {
    struct rig *rig = *state;
    run_clock(rig);
    fault_store_add(rig->faults, (struct fault){.error = ERR_TRANSIENT, .cut_after = SIZE / 4});
    assert_reads(rig, rig->data, SIZE);
    assert_int_equal(fault_store_bytes_down(rig->faults), SIZE);
    assert_int_equal(fault_store_count(rig->faults, 0), 4);
}

static void replace_file(void *context, const struct store_request *request) {
    (void)request;
    struct rig *rig = context;
    write_file(rig->folder, "f", rig->data + 1, SIZE - 1);
}

static void a_cut_read_never_goes_on_in_another_version(void **state) {
    struct rig *rig = *state;
    run_clock(rig);
    fault_store_add(rig->faults,
                    (struct fault){.error = ERR_TRANSIENT, .cut_after = 1000, .times = 1});
    fault_store_add(rig->faults,
                    (struct fault){.before = replace_file, .context = rig, .times = 1});
    assert_reads(rig, rig->data + 1, SIZE - 1);
}

static void a_lost_reply_is_told_from_a_lost_race(void **state) {
    struct rig *rig = *state;
    run_clock(rig);
    const struct store_condition absent = {.if_absent = true};
    fault_store_add(rig->faults, (struct fault){.ops = FAULT_OP(STORE_PUT),
                                                .error = ERR_TRANSIENT,
                                                .lose_reply = true,
                                                .times = 1});
    fault_store_add(
        rig->faults,
        (struct fault){.ops = FAULT_OP(STORE_HEAD), .error = ERR_TRANSIENT, .times = 1});
    assert_ok(store_put(rig->store, STORE_WAITED, "commit", "a", 1, absent, NULL, &rig->err),
              rig->err);
    assert_fails(store_put(rig->store, STORE_WAITED, "commit", "a", 1, absent, NULL, &rig->err),
                 rig->err, ERR_EXISTS, "PUT commit");
    /* While it cannot be told, neither is claimed. */
    fault_store_add(rig->faults, (struct fault){.ops = FAULT_OP(STORE_HEAD), .error = ERR_DENIED});
    assert_fails(store_put(rig->store, STORE_WAITED, "commit", "a", 1, absent, NULL, &rig->err),
                 rig->err, ERR_DENIED, "HEAD commit");
}

static void a_delete_is_repeated_only_on_request(void **state) {
    struct rig *rig = *state;
    run_clock(rig);
    struct store_deletion item = {.key = "f"};
    struct store_request request = {.op = STORE_DELETE, .remove = {.items = &item, .count = 1}};
    fault_store_add(rig->faults, (struct fault){.error = ERR_THROTTLED, .times = 1});
    fault_store_add(rig->faults,
                    (struct fault){.error = ERR_TRANSIENT, .per_key = true, .times = 2});
    assert_fails(store_run(rig->store, &request, &rig->err), rig->err, ERR_THROTTLED, "DELETE f");
    assert_ok(store_run(rig->store, &request, &rig->err), rig->err);
    assert_int_equal(item.result, ERR_TRANSIENT);
    assert_int_equal(fault_store_count(rig->faults, 0), 2);
    assert_ok(store_delete(rig->store, STORE_WAITED, "f", &rig->err), rig->err);
    assert_int_equal(fault_store_count(rig->faults, 0), 4);
}

static void slots_are_kept_for_what_is_waited_for(void **state) {
    struct rig *rig = *state;
    struct waiter waiter = WAITER_INIT;
    struct store_request ahead[SLOTS + 1], background = head(STORE_BACKGROUND);
    fault_store_add(rig->faults, (struct fault){.hold = true, .times = SLOTS - 1});
    for (size_t i = 0; i < COUNT_OF(ahead); i++) {
        ahead[i] = head(STORE_AHEAD);
        waiter_submit(&waiter, rig->store, &ahead[i]);
    }
    waiter_submit(&waiter, rig->store, &background);
    assert_reads(rig, rig->data, SIZE);
    assert_int_equal(fault_store_count(rig->faults, FAULT_OP(STORE_HEAD)), SLOTS - 1);

    rig->store->hurry(rig->store, &ahead[SLOTS]);
    assert_ptr_equal(take(&waiter, ERR_NONE), &ahead[SLOTS]);
    rig->store->cancel(rig->store, &ahead[0]);
    /* A slot is handed on before its last user is told, so these three end in any order. */
    for (int i = 0; i < 3; i++) {
        struct store_request *ended = waiter_take(&waiter);
        assert_true(ended == &ahead[0] || ended == &ahead[SLOTS - 1] || ended == &background);
        assert_int_equal(ended->err.code, ended == &ahead[0] ? ERR_CANCELLED : ERR_NONE);
        store_request_discard(ended);
    }
    fault_store_release(rig->faults);
    while (waiter.pending > 0)
        take(&waiter, ERR_NONE);
}

static void a_delete_that_waited_too_long_is_not_sent(void **state) {
    struct rig *rig = *state;
    struct waiter waiter = WAITER_INIT;
    struct store_request reads[SLOTS];
    fault_store_add(rig->faults, (struct fault){.hold = true});
    for (size_t i = 0; i < COUNT_OF(reads); i++) {
        reads[i] = head(STORE_WAITED);
        waiter_submit(&waiter, rig->store, &reads[i]);
    }
    struct store_request delete = {.op = STORE_DELETE,
                                   .priority = STORE_BACKGROUND,
                                   .remove = {&(struct store_deletion){.key = "f"}, .count = 1}};
    waiter_submit(&waiter, rig->store, &delete);
    fake_clock_advance(&rig->time, 5000);
    assert_ptr_equal(take(&waiter, ERR_THROTTLED), &delete);
    fault_store_release(rig->faults);
    while (waiter.pending > 0)
        take(&waiter, ERR_NONE);
    assert_int_equal(fault_store_count(rig->faults, FAULT_OP(STORE_DELETE)), 0);
}

static void closing_ends_what_is_sent_resting_or_queued(void **state) {
    struct rig *rig = *state;
    struct waiter waiter = WAITER_INIT;
    struct store_request requests[SLOTS + 3];
    fault_store_add(rig->faults, (struct fault){.error = ERR_TRANSIENT, .times = 1});
    fault_store_add(rig->faults, (struct fault){.hold = true});
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        requests[i] = head(STORE_WAITED);
        waiter_submit(&waiter, rig->store, &requests[i]);
    }
    assert_true(fault_store_wait_held(rig->faults, SLOTS));
    rig->store->close(rig->store);
    rig->store = NULL;
    assert_int_equal(waiter.ended_count, COUNT_OF(requests));
    while (waiter.pending > 0)
        take(&waiter, ERR_CANCELLED);
}

static void winding_down_ends_only_what_is_stuck(void **state) {
    struct rig *rig = *state;
    struct waiter waiter = WAITER_INIT;
    struct store_request stuck = head(STORE_WAITED);
    fault_store_add(rig->faults, (struct fault){.hold = true, .times = 1});
    waiter_submit(&waiter, rig->store, &stuck);
    retry_wind_down(rig->store, 2000);
    fake_clock_advance(&rig->time, 2000);
    take(&waiter, ERR_CANCELLED);
    assert_reads(rig, rig->data, SIZE);
}

static void a_silent_read_is_sent_again_and_a_silent_write_is_not(void **state) {
    struct rig *rig = *state;
    struct waiter waiter = WAITER_INIT;
    struct store_request put = {.op = STORE_PUT, .key = "g", .write.body = {"x", .length = 1}};
    fault_store_add(rig->faults, (struct fault){.hold = true, .times = 2});
    waiter_submit(&waiter, rig->store, &put);
    run_clock(rig);
    assert_reads(rig, rig->data, SIZE);
    assert_true(stats_of(rig).hedged >= 1);
    assert_int_equal(fault_store_count(rig->faults, FAULT_OP(STORE_PUT)), 1);
    fault_store_release(rig->faults);
    take(&waiter, ERR_NONE);
}

struct checked_read {
    struct store_request request;
    const char *expected;
    bool wrong;
};

static void check_bytes(struct store_request *request, const void *bytes, size_t length) {
    struct checked_read *read = (struct checked_read *)request;
    read->wrong = read->wrong || memcmp(bytes, read->expected, length) != 0;
    read->expected += length;
}

static void racing_copies_cuts_and_cancels_give_no_wrong_byte(void **state) {
    struct rig *rig = *state;
    struct rng rng = {7};
    for (unsigned i = 0; i < 200; i++)
        fault_store_add(rig->faults, (struct fault){.times = 1,
                                                    .delay_ms = rng_below(&rng, 8) ? 0 : 70,
                                                    .error = i % 3 ? ERR_NONE : ERR_TRANSIENT,
                                                    .cut_after = rng_below(&rng, SIZE / 2)});
    run_clock(rig);
    for (unsigned round = 0; round < 10; round++) {
        struct waiter waiter = WAITER_INIT;
        struct checked_read reads[WAITER_MAX_PENDING];
        for (size_t i = 0; i < COUNT_OF(reads); i++) {
            uint64_t offset = rng_below(&rng, SIZE);
            reads[i] = (struct checked_read){
                .request = {.op = STORE_GET,
                            .key = "f",
                            .get = {.offset = offset, .length = UINT64_MAX, .sink = check_bytes}},
                .expected = rig->data + offset};
            waiter_submit(&waiter, rig->store, &reads[i].request);
        }
        struct checked_read *victim = &reads[rng_below(&rng, COUNT_OF(reads))], *read;
        while ((read = (struct checked_read *)waiter_take(&waiter))) {
            rig->store->cancel(rig->store, &victim->request);
            assert_false(read->wrong);
            if (read != victim || read->request.err.code != ERR_CANCELLED) {
                assert_int_equal(read->request.err.code, ERR_NONE);
                assert_ptr_equal(read->expected, rig->data + SIZE);
            }
            store_request_discard(&read->request);
        }
    }
}

#define PLAIN(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)
#define HEDGING(test) cmocka_unit_test_setup_teardown(test, set_up_hedging, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        PLAIN(passing_failures_are_retried_and_others_are_not),
        PLAIN(an_outage_is_outlasted_until_the_time_out),
        PLAIN(a_cut_read_gets_each_byte_once),
        PLAIN(a_cut_read_never_goes_on_in_another_version),
        PLAIN(a_lost_reply_is_told_from_a_lost_race),
        PLAIN(a_delete_is_repeated_only_on_request),
        PLAIN(slots_are_kept_for_what_is_waited_for),
        PLAIN(a_delete_that_waited_too_long_is_not_sent),
        PLAIN(closing_ends_what_is_sent_resting_or_queued),
        PLAIN(winding_down_ends_only_what_is_stuck),
        HEDGING(a_silent_read_is_sent_again_and_a_silent_write_is_not),
        HEDGING(racing_copies_cuts_and_cancels_give_no_wrong_byte),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
