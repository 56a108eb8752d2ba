/* Read-ahead for scans, random reads and small files, judged by requests and bytes. */
#include "tests/cache/cache_rig.h"

#include "base/mem.h"
#include "cache/state.h"

#include <stdio.h>

static void a_scan_is_fetched_in_wide_parallel_ranges(void **state) {
    struct cache_rig *rig = *state;
    const struct object *object = cache_rig_make(rig, "a", 48 * MIB);
    cache_rig_open(rig, 0, 0);
    cache_rig_read(rig, object, 0, 8 * MIB);
    cache_rig_settle(rig);
    assert_in_range(fault_store_bytes_down(rig->store), 32 * MIB, 40 * MIB);
    cache_rig_read(rig, object, 8 * MIB, 40 * MIB);
    cache_rig_settle(rig);
    assert_in_range(fault_store_count(rig->store, 0), 12, 45);
    assert_int_equal(cache_rig_downloaded(rig), object->size);
    struct cache_stats stats = cache_rig_stats(rig);
    assert_int_equal(stats.prefetch_used_bytes, object->size - 128 * KIB);
    assert_int_equal(stats.prefetch_bytes, stats.prefetch_used_bytes);
}

/* Reads `count` different pieces that are far from each other. */
static void read_scattered(struct cache_rig *rig, struct cache_file *file,
                           const struct object *object, uint64_t first, uint64_t count) {
    for (uint64_t i = first; i < first + count; i++) {
        struct pending_read read;
        cache_rig_begin(&read, file, object, (i * 397 + 5) * 64 * KIB % object->size, 4096);
        assert_int_equal(cache_rig_finish(&read), ERR_NONE);
    }
    cache_rig_settle(rig);
}

static void random_reads_of_a_file_that_does_not_fit_stay_small(void **state) {
    struct cache_rig *rig = *state;
    const struct object *object = cache_rig_make(rig, "a", 64 * MIB);
    cache_rig_open(rig, 16 * MIB, 0);
    struct cache_file *file = cache_file_open(rig->cache, object);
    read_scattered(rig, file, object, 0, 150);
    cache_file_close(file);
    assert_int_equal(cache_rig_downloaded(rig), 150 * (64 * KIB));
}

static void dense_random_reads_bring_the_file_in_few_requests(void **state) {
    struct cache_rig *rig = *state;
    const struct object *object = cache_rig_make(rig, "a", 64 * MIB);
    cache_rig_open(rig, 128 * MIB, 0);
    struct cache_file *file = cache_file_open(rig->cache, object);
    read_scattered(rig, file, object, 0, 7);
    assert_in_range(piece_pool_size(rig->cache->pieces), 0, 2 * MIB);
    read_scattered(rig, file, object, 7, 56);
    assert_in_range(piece_pool_size(rig->cache->pieces), 48 * MIB, 64 * MIB);
    assert_int_equal(cache_rig_downloaded(rig), 63 * (64 * KIB));
    read_scattered(rig, file, object, 63, 1);
    cache_file_close(file);
    /* The requests run on over the pieces that came before, and those count once. */
    assert_in_range(fault_store_count(rig->store, 0), 9, 20);
    assert_in_range(cache_rig_downloaded(rig), object->size - 63 * (64 * KIB), object->size + MIB);
    assert_int_equal(cache_rig_stats(rig).prefetch_bytes, object->size - 64 * (64 * KIB));
    assert_int_equal(cache_rig_scan(rig, object), 0);
}

static void a_scan_borrows_only_the_free_room_of_the_memory_tier(void **state) {
    struct cache_rig *rig = *state;
    const struct object *kept = cache_rig_make(rig, "a", 8 * MIB);
    const struct object *object = cache_rig_make(rig, "b", 144 * MIB);
    const struct {
        uint64_t memory, window;
    } cases[] = {{8 * MIB, 64 * MIB}, {200 * MIB, 112 * MIB}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        cache_rig_open(rig, cases[i].memory, 0);
        cache_rig_scan(rig, kept);
        cache_rig_read(rig, object, 0, 29 * MIB);
        cache_rig_settle(rig);
        uint64_t ahead = cache_rig_downloaded(rig) - 29 * MIB;
        assert_in_range(ahead, cases[i].window - 8 * MIB, cases[i].window);
        assert_int_equal(cache_rig_stats(rig).memory.evicted_bytes, 0);
        assert_int_equal(cache_rig_explain(rig, kept).memory_bytes, kept->size);
    }
}

static void read_ahead_that_goes_unused_backs_off(void **state) {
    struct cache_rig *rig = *state;
    const struct object *object = cache_rig_make(rig, "a", 64 * MIB);
    cache_rig_open(rig, 128 * MIB, 0);
    cache_rig_read(rig, object, 4 * MIB, 2 * MIB);
    assert_in_range(cache_rig_downloaded(rig), 3 * MIB, 4 * MIB);
    for (uint64_t run = 1; run < 4; run++)
        cache_rig_read(rig, object, (4 + 8 * run) * MIB, 2 * MIB);
    cache_rig_downloaded(rig);
    for (uint64_t run = 4; run < 7; run++)
        cache_rig_read(rig, object, (4 + 8 * run) * MIB, 2 * MIB);
    assert_int_equal(cache_rig_downloaded(rig), 6 * MIB);
}

static void reading_the_heads_of_files_backs_off(void **state) {
    struct cache_rig *rig = *state;
    for (int name = 'a'; name < 'e'; name++)
        cache_rig_make(rig, (char[]){(char)name, 0}, 8 * MIB);
    cache_rig_open(rig, 64 * MIB, 0);
    cache_rig_read(rig, &rig->objects[0], 0, MIB);
    assert_in_range(cache_rig_downloaded(rig), 4 * MIB, 5 * MIB);
    for (size_t i = 1; i < 4; i++)
        cache_rig_read(rig, &rig->objects[i], 0, MIB);
    assert_int_equal(cache_rig_downloaded(rig), 3 * MIB);
}

enum { SMALL_FILES = 120, SMALL_SIZE = 5000 };

/* Reads the files that `order` names, and returns how many of them had to wait for the store. */
static unsigned read_small_files(struct cache_rig *rig, size_t count, size_t (*order)(size_t)) {
    for (unsigned i = 0; rig->object_count < SMALL_FILES; i++) {
        char key[32];
        snprintf(key, sizeof key, "top/%u/%03u", i / 60, i);
        cache_rig_make(rig, key, SMALL_SIZE);
    }
    cache_rig_open(rig, 8 * MIB, 0);
    unsigned misses = 0;
    for (size_t i = 0; i < count; i++) {
        const struct object *object = &rig->objects[order(i)];
        misses += cache_rig_explain(rig, object).cached_bytes == 0;
        cache_rig_read(rig, object, 0, SMALL_SIZE);
        cache_rig_settle(rig);
    }
    return misses;
}

static size_t forward(size_t i) {
    return i;
}

static size_t backward(size_t i) {
    return 59 - i;
}

static size_t four_threads_taking_turns(size_t i) {
    return i ^ (i / 4 % 2 ? 1 : 3);
}

static size_t two_threads_with_a_half_each(size_t i) {
    return i % 2 * 30 + i / 2;
}

static size_t scattered(size_t i) {
    static const size_t picks[] = {17, 72, 108, 102, 97, 8, 32, 15, 63, 115, 57, 60, 83, 48, 26};
    return picks[i];
}

static void the_next_small_files_are_fetched_ahead(void **state) {
    struct cache_rig *rig = *state;
    assert_int_equal(read_small_files(rig, SMALL_FILES, forward), 3);
    assert_int_equal(cache_rig_downloaded(rig), SMALL_FILES * SMALL_SIZE);
    assert_int_equal(read_small_files(rig, 60, backward), 3);
    assert_in_range(read_small_files(rig, SMALL_FILES, four_threads_taking_turns), 3, 12);
    assert_int_equal(read_small_files(rig, 60, two_threads_with_a_half_each), 6);
}

static void files_read_at_random_bring_no_others(void **state) {
    struct cache_rig *rig = *state;
    read_small_files(rig, 15, scattered);
    assert_in_range(cache_rig_downloaded(rig), 15 * SMALL_SIZE, 20 * SMALL_SIZE);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cache_rig_test(a_scan_is_fetched_in_wide_parallel_ranges),
        cache_rig_test(random_reads_of_a_file_that_does_not_fit_stay_small),
        cache_rig_test(dense_random_reads_bring_the_file_in_few_requests),
        cache_rig_test(a_scan_borrows_only_the_free_room_of_the_memory_tier),
        cache_rig_test(read_ahead_that_goes_unused_backs_off),
        cache_rig_test(reading_the_heads_of_files_backs_off),
        cache_rig_test(the_next_small_files_are_fetched_ahead),
        cache_rig_test(files_read_at_random_bring_no_others),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
