#include "tests/support/unit.h"

#include "base/mem.h"
#include "fs/views/snapshot.h"
#include "tests/support/fake_clock.h"

static const struct scope LIVE = {.kind = PLACE_CLASS, .class = CLASS_LIVE};

static void a_snapshot_holds_only_what_can_be_a_path(void **state) {
    (void)state;
    static char *const keys[] = {"t/.", "t/../", "t/...", "t//", "t/a", "t/a.b", "t/a/", "t/z"};
    struct snapshot *snapshot = snapshot_new(&LIVE, "t/");
    assert_null(snapshot_find(snapshot, "a"));
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        snapshot_add(snapshot, &(struct object){.key = keys[i], .etag = "e"});
    assert_int_equal(snapshot->count, 5);
    assert_null(snapshot_find(snapshot, "a."));
    assert_string_equal(snapshot_find(snapshot, "...")->etag, "e");
    assert_string_equal(snapshot_find(snapshot, "a")->key, "t/a/");
    assert_null(snapshot_find(snapshot, "a")->etag);
    snapshot_release(snapshot);
}

static bool is_kept(struct snapshots *recent, enum file_class class, char *folder) {
    struct place place = {{.kind = PLACE_CLASS, .class = class}, {.key = folder}};
    struct snapshot *snapshot = snapshots_find(recent, &place);
    bool found = snapshot != NULL;
    snapshot_release(snapshot);
    return found;
}

static void a_snapshot_serves_its_own_folder_for_a_second(void **state) {
    (void)state;
    struct fake_clock clock;
    fake_clock_init(&clock, 0);
    struct snapshots *recent = snapshots_new(&clock.clock);
    for (unsigned i = 0; i < 20; i++) {
        struct snapshot *snapshot = snapshot_new(&LIVE, i == 0 ? "first/" : "t/");
        snapshots_keep(recent, snapshot);
        snapshot_release(snapshot);
    }
    fake_clock_advance(&clock, 999);
    assert_true(is_kept(recent, CLASS_LIVE, "t/"));
    assert_false(is_kept(recent, CLASS_RETAINED, "t/"));
    assert_false(is_kept(recent, CLASS_LIVE, "first/"));
    fake_clock_advance(&clock, 1);
    assert_false(is_kept(recent, CLASS_LIVE, "t/"));
    snapshots_free(recent);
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
        cmocka_unit_test(a_snapshot_holds_only_what_can_be_a_path),
        cmocka_unit_test(a_snapshot_serves_its_own_folder_for_a_second),
        cmocka_unit_test(each_version_of_a_file_is_a_node_until_it_is_forgotten),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
