#include "tests/support/unit.h"

#include "base/mem.h"
#include "fs/views/walks.h"
#include "tests/support/fake_clock.h"

static const struct scope LIVE = {.kind = PLACE_CLASS, .class = CLASS_LIVE};

static struct snapshot *make_snapshot(size_t limit) {
    static char *const keys[] = {"t/../x", "t//x",    "t/a",        "t/a.b", "t/a/1",
                                 "t/a/2",  "t/a/b/3", "t/a0/c/d/4", "t/z"};
    struct snapshot *snapshot = snapshot_new(&LIVE, "t/", limit);
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        snapshot_add(snapshot, &(struct object){.key = keys[i], .etag = "e"});
    return snapshot;
}

static void assert_entries(const struct snapshot *snapshot, const char *folder, const char *want) {
    struct buf names = {0};
    struct object entry;
    for (size_t at = snapshot_seek(snapshot, folder); snapshot_next(snapshot, folder, &at, &entry);
         object_free(&entry))
        buf_printf(&names, "%s ", entry.key + strlen(folder));
    assert_string_equal(buf_text(&names), want);
    buf_free(&names);
}

static void a_snapshot_lists_each_folder_below_it(void **state) {
    (void)state;
    struct snapshot *snapshot = make_snapshot(SIZE_MAX);
    assert_entries(snapshot, "t/", "a.b a/ a0/ z ");
    assert_entries(snapshot, "t/a/", "1 2 b/ ");
    assert_entries(snapshot, "t/none/", "");
    struct object entry;
    assert_false(snapshot_find(snapshot, "t/", "a.", &entry));
    assert_true(snapshot_find(snapshot, "t/", "a", &entry));
    assert_string_equal(entry.key, "t/a/");
    object_free(&entry);
    snapshot_release(snapshot);
}

static void past_its_limit_a_snapshot_keeps_one_level(void **state) {
    (void)state;
    for (size_t limit = 0; limit < 800; limit += 100) {
        struct snapshot *snapshot = make_snapshot(limit);
        assert_entries(snapshot, "t/", "a.b a/ a0/ z ");
        assert_true(snapshot_covers(snapshot, &(struct place){LIVE, {.key = "t/"}}));
        assert_false(snapshot_covers(snapshot, &(struct place){LIVE, {.key = "t/a/"}}));
        snapshot_release(snapshot);
    }
}

static bool serves(struct walks *walks, pid_t thread, char *folder) {
    struct snapshot *snapshot = walks_list(walks, thread, &(struct place){LIVE, {.key = folder}});
    bool found = snapshot != NULL;
    snapshot_release(snapshot);
    return found;
}

static void a_walk_lasts_only_while_it_finds_new_folders(void **state) {
    (void)state;
    struct fake_clock clock;
    fake_clock_init(&clock, 0);
    struct walks *walks = walks_new(&clock.clock);
    struct snapshot *snapshot = make_snapshot(SIZE_MAX);
    walks_begin(walks, 1, snapshot);
    snapshot_release(snapshot);
    assert_false(serves(walks, 1, "t/"));
    assert_false(serves(walks, 2, "t/a/"));
    assert_false(serves(walks, 1, "u/"));
    static char *const path[] = {"t/a/", "t/a/b/", "t/a0/", "t/a0/c/", "t/a0/c/d/", "t/a0/c/d/"};
    for (size_t i = 0; i < COUNT_OF(path); i++) {
        fake_clock_advance(&clock, 600);
        assert_true(serves(walks, 1, path[i]));
    }
    fake_clock_advance(&clock, 600);
    assert_false(serves(walks, 1, "t/a0/c/d/"));
    walks_free(walks);
}

static void each_version_of_a_file_is_a_node_until_it_is_forgotten(void **state) {
    (void)state;
    struct places *places = places_new();
    struct place old = {LIVE, {.key = "a", .etag = "1"}};
    struct place replaced = {LIVE, {.key = "a", .etag = "2"}};
    struct place found;
    uint64_t id = places_remember(places, &old);
    assert_int_equal(places_remember(places, &old), id);
    assert_int_not_equal(places_remember(places, &replaced), id);
    places_forget(places, id, 1);
    assert_true(places_find(places, id, &found));
    assert_string_equal(found.object.etag, "1");
    object_free(&found.object);
    places_forget(places, id, 1);
    assert_false(places_find(places, id, &found));
    places_free(places);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_snapshot_lists_each_folder_below_it),
        cmocka_unit_test(past_its_limit_a_snapshot_keeps_one_level),
        cmocka_unit_test(a_walk_lasts_only_while_it_finds_new_folders),
        cmocka_unit_test(each_version_of_a_file_is_a_node_until_it_is_forgotten),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
