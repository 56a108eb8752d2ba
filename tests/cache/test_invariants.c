/* Each mistake is made on a block that is in both tiers, and a test build must catch it. */
#include "tests/cache/cache_rig.h"

#include "cache/state.h"

static void assert_caught(struct cache_rig *rig, void (*mistake)(void *block), const char *part) {
    const struct object *object = cache_rig_make(rig, "a", 2 * PIECE_BYTES);
    cache_rig_open(rig, 8 * MIB, 8 * MIB);
    cache_rig_scan(rig, object);
    struct activity *activity = activity_lock(rig->cache, object);
    struct block *block = block_find(rig->cache, activity->entry, 0);
    assert_int_equal(block_held(block) & block->map.pieces, 0x3);
    assert_check_catches(mistake, block, part);
    activity_unlock(activity);
}

static void request_what_is_held(void *block) {
    block_request(block, 0x1);
}

static void end_a_request_that_was_not_made(void *block) {
    block_end_request(block, 0x1);
}

static void shrink_the_file(void *block) {
    block_set_file(block, &(struct block_map){.pieces = 0x1});
}

static void queue_what_is_not_wanted(void *context) {
    struct block *block = context;
    queue_move(block->entry->activity->cache, block->frame, WRITE_DUE);
}

static void a_move_that_the_tables_lack_is_caught(void **state) {
    assert_caught(*state, request_what_is_held, "block_request");
    assert_caught(*state, end_a_request_that_was_not_made, "block_end_request");
    assert_caught(*state, shrink_the_file, "block_set_file");
    assert_caught(*state, queue_what_is_not_wanted, "queue_move");
}

static void release_without_weighing_again(void *context) {
    struct block *block = context;
    block_release(block, 0x1);
    cache_unlock(block->entry->activity->cache);
}

static void leave_the_tier_but_keep_the_file(void *context) {
    struct block *block = context;
    struct cache *cache = block->entry->activity->cache;
    policy_remove(&cache->disk.policy, &block->disk_node);
    cache_unlock(cache);
}

static void a_block_that_is_left_inconsistent_is_caught_at_the_unlock(void **state) {
    assert_caught(*state, release_without_weighing_again, "frame_weight");
    assert_caught(*state, leave_the_tier_but_keep_the_file, "in_disk_tier");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cache_rig_test(a_move_that_the_tables_lack_is_caught),
        cache_rig_test(a_block_that_is_left_inconsistent_is_caught_at_the_unlock),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
