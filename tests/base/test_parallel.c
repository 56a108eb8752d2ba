#include "base/parallel.h"
#include "tests/support/unit.h"

#include <pthread.h>
#include <stdatomic.h>

enum { WIDTH = 4, TURNS = 100, FAILING_TURN = 10 };

struct tally {
    pthread_barrier_t barrier;
    atomic_uint runs[TURNS];
};

/* Only ends if WIDTH turns run at once. */
static void meet_and_count(void *context, size_t index) {
    struct tally *tally = context;
    pthread_barrier_wait(&tally->barrier);
    tally->runs[index]++;
}

static void every_turn_runs_once_and_beside_others(void **state) {
    (void)state;
    struct tally tally = {0};
    pthread_barrier_init(&tally.barrier, NULL, WIDTH);
    parallel_each("test", WIDTH, 0, meet_and_count, &tally);
    parallel_each("test", WIDTH, TURNS, meet_and_count, &tally);
    pthread_barrier_destroy(&tally.barrier);
    for (size_t i = 0; i < TURNS; i++)
        assert_int_equal(tally.runs[i], 1);
}

static int fail_late(void *runs, size_t index, struct err *err) {
    ++*(atomic_uint *)runs;
    return index < FAILING_TURN ? 0 : err_set(err, ERR_BUSY, "a late turn");
}

static void no_turn_starts_after_a_failure(void **state) {
    (void)state;
    struct err err;
    atomic_uint runs = 0;
    assert_ok(parallel_try("test", WIDTH, FAILING_TURN, fail_late, &runs, &err), err);
    assert_int_equal(runs, FAILING_TURN);
    runs = 0;
    assert_fails(parallel_try("test", WIDTH, TURNS, fail_late, &runs, &err), err, ERR_BUSY,
                 "a late turn");
    assert_in_range(runs, 1, FAILING_TURN + WIDTH);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_turn_runs_once_and_beside_others),
        cmocka_unit_test(no_turn_starts_after_a_failure),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
