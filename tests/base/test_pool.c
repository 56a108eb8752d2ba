#include "base/metrics.h"
#include "base/pool.h"
#include "tests/support/unit.h"

struct chain {
    struct pool *pool;
    _Atomic int64_t next_us;
    struct latency latency;
};

/* Each job records one duration, and submits the next job until 10,000 are taken. */
static void record_and_go_on(void *argument) {
    struct chain *chain = argument;
    int64_t us = ++chain->next_us;
    if (us > 10000)
        return;
    latency_record(&chain->latency, us);
    pool_submit(chain->pool, record_and_go_on, chain);
}

static void jobs_that_jobs_submit_are_drained_and_each_is_counted(void **state) {
    (void)state;
    struct chain chain = {.pool = pool_new("test", 4)};
    for (int i = 0; i < 8; i++)
        pool_submit(chain.pool, record_and_go_on, &chain);
    pool_drain(chain.pool);
    struct latency_summary summary = latency_summarise(&chain.latency);
    pool_free(chain.pool);
    assert_int_equal(summary.count, 10000);
    assert_int_equal(summary.mean_us, 5000);
    assert_in_range(summary.p50_us, 5000, 6250);
    assert_in_range(summary.p99_us, 9900, 12375);
}

static void meet(void *barrier) {
    pthread_barrier_wait(barrier);
}

static void a_blocked_job_does_not_hold_up_the_next(void **state) {
    (void)state;
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, 4);
    struct pool *pool = pool_new("test", 3);
    for (int i = 0; i < 3; i++)
        pool_submit(pool, meet, &barrier);
    assert_in_range(pthread_barrier_wait(&barrier) - PTHREAD_BARRIER_SERIAL_THREAD, 0, 1);
    pool_free(pool);
    pthread_barrier_destroy(&barrier);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(jobs_that_jobs_submit_are_drained_and_each_is_counted),
        cmocka_unit_test(a_blocked_job_does_not_hold_up_the_next),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
