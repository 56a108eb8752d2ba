#include "tests/support/unit.h"

#include "base/lock.h"

static struct lock tree = LOCK_INITIALIZER(LOCK_TREE), cache = LOCK_INITIALIZER(LOCK_CACHE);

static void take_tree(void *context) {
    (void)context;
    lock_take(&tree);
}

static void an_earlier_lock_is_caught(void **state) {
    (void)state;
    lock_take(&cache);
    assert_check_catches(take_tree, NULL, "LOCK_TREE is taken under LOCK_CACHE");
    lock_release(&cache);
}

static void a_second_lock_of_one_rank_is_caught(void **state) {
    (void)state;
    struct lock other;
    lock_init(&other, LOCK_TREE);
    lock_take(&other);
    assert_check_catches(take_tree, NULL, "LOCK_TREE is taken under LOCK_TREE");
    lock_release(&other);
    lock_destroy(&other);
}

static void wait_on_tree(void *context) {
    lock_wait_us(context, &tree, 0);
}

static void a_wait_that_would_retake_an_earlier_lock_is_caught(void **state) {
    (void)state;
    pthread_cond_t never = PTHREAD_COND_INITIALIZER;
    lock_take(&tree);
    lock_take(&cache);
    assert_check_catches(wait_on_tree, &never, "LOCK_TREE is taken under LOCK_CACHE");
    lock_release(&tree);
    lock_release(&cache);
}

static void read_shared(void *context) {
    rwlock_read(context);
}

static void shared_locks_have_their_place_too(void **state) {
    (void)state;
    struct rwlock mount;
    rwlock_init(&mount, LOCK_MOUNT);
    rwlock_read(&mount);
    lock_take(&tree);
    rwlock_release(&mount);
    assert_check_catches(read_shared, &mount, "LOCK_MOUNT is taken under LOCK_TREE");
    lock_release(&tree);
    rwlock_destroy(&mount);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_earlier_lock_is_caught),
        cmocka_unit_test(a_second_lock_of_one_rank_is_caught),
        cmocka_unit_test(a_wait_that_would_retake_an_earlier_lock_is_caught),
        cmocka_unit_test(shared_locks_have_their_place_too),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
