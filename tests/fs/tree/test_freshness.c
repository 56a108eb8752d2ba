#include "tests/fs/tree/bench.h"
#include "tests/support/unit.h"

#include <errno.h>

static int look_up(struct bench *bench, const char *path) {
    return bench_lookup(bench, path, true, NULL);
}

static void one_listing_answers_for_a_folder_until_the_ttl(void **state) {
    struct bench *bench = *state;
    bench_put(bench, "a", "1");
    bench_put(bench, "b", "22");
    assert_string_equal(bench_list(bench, ""), "a b ");
    bench_put(bench, "b", "333");
    bench_pass(bench, 59 * SECOND_MS);

    struct found found;
    assert_int_equal(bench_lookup(bench, "b", false, &found), 0);
    assert_int_equal(found.node->size, 2);
    assert_in_range(found.valid_us, 990000, 1001000); /* the kernel gets only the rest */
    assert_string_equal(bench_list(bench, ""), "a b ");
    assert_int_equal(bench_requests(bench), 1);

    const struct node *unchanged = bench_node(bench, "a");
    bench_pass(bench, 2 * SECOND_MS);
    const struct node *replaced = bench_node(bench, "b");
    assert_ptr_not_equal(replaced, found.node);
    assert_int_not_equal(replaced->inode, found.node->inode);
    assert_int_equal(replaced->size, 3);
    assert_int_equal(found.node->size, 2);
    assert_ptr_equal(bench_node(bench, "a"), unchanged);
    assert_int_equal(bench_requests(bench), 1);
}

static void an_absence_is_trusted_for_less_than_a_second(void **state) {
    struct bench *bench = *state;
    assert_int_equal(look_up(bench, "late"), ENOENT);
    bench_put(bench, "late", "");
    bench_pass(bench, 100);
    assert_int_equal(bench_lookup(bench, "late", false, NULL), ENOENT);
    bench_pass(bench, 800);
    assert_int_equal(look_up(bench, "late"), 0);
}

static void log_folders_are_trusted_for_less_than_a_second(void **state) {
    struct bench *bench = *state;
    static const char *const folders[] = {"a/_delta_log", "a/_delta_log/_sidecars", "b/metadata",
                                          "c/meta", "c/log"};
    for (size_t i = 0; i < sizeof folders / sizeof *folders; i++) {
        struct buf key = {0};
        buf_printf(&key, "%s/hint", folders[i]);
        bench_put(bench, key.data, "1");
        bench_pass(bench, SECOND_MS);
        struct found found;
        assert_int_equal(bench_lookup(bench, key.data, true, &found), 0);
        assert_in_range(found.valid_us, 1, 900000);
        bench_put(bench, key.data, "22");
        bench_pass(bench, 900);
        assert_int_equal(bench_node(bench, key.data)->size, 2);
        buf_free(&key);
    }
}

static void a_quiet_log_vouches_for_its_table_and_a_commit_shows_its_files(void **state) {
    struct bench *bench = *state;
    bench_put(bench, "t/_delta_log/0.json", "0");
    bench_put(bench, "t/p=1/a", "");
    for (int round = 0; round < 3; round++) {
        bench_requests(bench);
        bench_pass(bench, 3 * SECOND_MS);
        assert_string_equal(bench_list(bench, "t"), "_delta_log p=1 ");
        assert_string_equal(bench_list(bench, "t/p=1"), "a ");
    }
    assert_int_equal(bench_requests(bench), 1);

    bench_put(bench, "t/p=1/b", "");
    bench_put(bench, "t/p=2/c", "");
    bench_put(bench, "t/_delta_log/1.json", "1");
    bench_pass(bench, 900);
    assert_string_equal(bench_list(bench, "t/p=1"), "a b ");
    assert_string_equal(bench_list(bench, "t"), "_delta_log p=1 p=2 ");
}

static void a_listing_made_for_a_lookup_is_not_shown_later(void **state) {
    struct bench *bench = *state;
    bench_put(bench, "a", "");
    assert_int_equal(look_up(bench, "a"), 0);
    bench_put(bench, "b", "");
    bench_pass(bench, SECOND_MS);
    assert_string_equal(bench_list(bench, ""), "a b ");
}

static void a_spark_job_sees_its_tasks_at_once(void **state) {
    struct bench *bench = *state;
    bench_put(bench, "out/_temporary/0/task_1", "");
    assert_string_equal(bench_list(bench, "out/_temporary/0"), "task_1 ");
    bench_put(bench, "out/_temporary/0/task_2", "");
    bench_pass(bench, 1);
    assert_string_equal(bench_list(bench, "out/_temporary/0"), "task_1 task_2 ");
    bench_put(bench, "out/_temporary/0/task_3", "");
    bench_pass(bench, 1);
    assert_int_equal(look_up(bench, "out/_temporary/0/task_3"), 0);
}

static void a_store_error_is_never_an_absence(void **state) {
    struct bench *bench = *state;
    static const struct {
        enum err_code code;
        int error;
    } cases[] = {
        {ERR_TRANSIENT, EIO}, {ERR_NOT_FOUND, EIO}, {ERR_CORRUPT, EIO}, {ERR_DENIED, EACCES}};
    assert_int_equal(look_up(bench, "a"), ENOENT);
    bench_put(bench, "a", "");
    bench_pass(bench, SECOND_MS);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        fault_store_add(bench->source.store, (struct fault){.error = cases[i].code});
        assert_int_equal(look_up(bench, "a"), cases[i].error);
        fault_store_clear(bench->source.store);
    }
    assert_int_equal(look_up(bench, "a"), 0);
}

static void known_names_outlast_a_silent_store(void **state) {
    struct bench *bench = *state;
    bench_put(bench, "d/a", "1");
    bench_put(bench, "e/a", "1");
    bench_node(bench, "e/a");
    assert_string_equal(bench_list(bench, "d"), "a ");
    bench_put(bench, "d/a", "22");
    bench_pass(bench, 2 * MINUTE_MS);
    fault_store_add(bench->source.store, (struct fault){.hold = true});

    struct found found;
    assert_int_equal(bench_lookup(bench, "d/a", false, &found), MUST_WAIT);
    bench_pass(bench, 4 * SECOND_MS);
    assert_int_equal(bench_lookup(bench, "d", false, &found), 0);
    assert_int_equal(bench_lookup(bench, "d/a", false, &found), 0); /* asked for along with "d" */
    assert_int_equal(bench_lookup(bench, "e/a", false, NULL), MUST_WAIT);
    bench_pass(bench, 300); /* a later name does not wait as long */
    assert_int_equal(bench_lookup(bench, "e/a", false, NULL), 0);
    assert_int_equal(found.node->size, 1);
    assert_int_equal(found.valid_us, 0);
    assert_string_equal(bench_list(bench, "d"), "a ");
    assert_int_equal(bench_lookup(bench, "d/b", false, NULL), MUST_WAIT);

    fault_store_clear(bench->source.store);
    bench_requests(bench);
    assert_int_equal(bench_node(bench, "d/a")->size, 2);
}

static void a_listing_that_crosses_a_change_does_not_undo_it(void **state) {
    struct bench *bench = *state;
    bench_put(bench, "removed", "");
    fault_store_add(bench->source.store, (struct fault){.hold = true});
    assert_int_equal(bench_lookup(bench, "removed", false, NULL), MUST_WAIT);
    tree_lock(&bench->tree);
    names_note_removed(&bench->tree.names, "removed");
    names_note_written(&bench->tree.names, &(struct object){"new/file", "etag", 5, 0});
    tree_unlock(&bench->tree);
    fault_store_clear(bench->source.store);
    bench_requests(bench);

    assert_int_equal(look_up(bench, "removed"), ENOENT);
    assert_int_equal(bench_node(bench, "new/file")->size, 5);
    assert_string_equal(bench_list(bench, ""), "new ");
}

static void one_slow_listing_does_not_leave_a_folder_to_single_requests(void **state) {
    struct bench *bench = *state;
    fault_store_add(bench->source.store, (struct fault){.hold = true});
    assert_int_equal(bench_lookup(bench, "a", false, NULL), MUST_WAIT);
    bench_pass(bench, SECOND_MS);
    fault_store_clear(bench->source.store);
    bench_requests(bench);
    assert_int_equal(look_up(bench, "b"), ENOENT);
    assert_int_equal(bench_requests(bench), 2);

    bench_pass(bench, 11 * SECOND_MS);
    assert_int_equal(look_up(bench, "c"), ENOENT);
    bench_requests(bench);
    bench_pass(bench, SECOND_MS);
    assert_int_equal(look_up(bench, "d"), ENOENT);
    assert_int_equal(bench_requests(bench), 1);
    assert_null(folders_find(&bench->tree.names.folders, "", 0)->facts);
}

static void an_emptied_folder_lingers(void **state) {
    struct bench *bench = *state;
    bench_put(bench, "d/e/a", "");
    assert_int_equal(look_up(bench, "d/e/a"), 0);
    bench_remove(bench, "d/e/a");
    bench_remove(bench, "d/e");
    bench_remove(bench, "d");
    tree_lock(&bench->tree);
    names_note_removed(&bench->tree.names, "d/e/a");
    tree_unlock(&bench->tree);

    bench_pass(bench, 2 * SECOND_MS);
    assert_string_equal(bench_list(bench, ""), "d ");
    assert_string_equal(bench_list(bench, "d/e"), "");
    bench_pass(bench, 2 * MINUTE_MS);
    assert_int_equal(look_up(bench, "d"), ENOENT);
}

static void a_bucket_folder_that_this_mount_emptied_stays_until_it_is_removed(void **state) {
    struct bench *bench = *state;
    bench->source.directory = NULL;
    bench_put(bench, "d/e/a", "");
    bench_put(bench, "d/e/b", "");
    bench_put(bench, "theirs/a", "");
    bench_put(bench, "theirs/b", "");
    assert_int_equal(look_up(bench, "d/e/a"), 0);
    assert_int_equal(look_up(bench, "theirs/a"), 0);
    static const char *const gone[] = {"d/e/a",  "d/e/b", "theirs/a", "theirs/b",
                                       "theirs", "d/e",   "d"};
    for (size_t i = 0; i < sizeof gone / sizeof *gone; i++) {
        bench_remove(bench, gone[i]);
        tree_lock(&bench->tree);
        if (i < 3)
            names_note_removed(&bench->tree.names, gone[i]);
        tree_unlock(&bench->tree);
    }
    bench_pass(bench, DAY_MS);
    assert_string_equal(bench_list(bench, ""), "d ");
    assert_string_equal(bench_list(bench, "d/e"), "");
    tree_lock(&bench->tree);
    names_note_removed(&bench->tree.names, "d/e/");
    tree_unlock(&bench->tree);
    bench_pass(bench, DAY_MS);
    assert_string_equal(bench_list(bench, "d"), "");
}

/* Writes a file and removes it, and returns whether that left its folder with no key. */
static bool write_and_remove(struct names *names, const char *key) {
    names_note_written(names, &(struct object){(char *)key, "etag", 1, 0});
    names_note_removed(names, key);
    return names_was_last(names, key);
}

/* Here and below the store stays empty, as if another host had removed all. */
static void a_listing_from_before_a_marker_does_not_keep_its_folder(void **state) {
    struct bench *bench = *state;
    struct names *names = &bench->tree.names;
    bench->source.directory = NULL;
    assert_int_equal(look_up(bench, "guessed"), ENOENT);
    assert_int_equal(bench_requests(bench), 2);
    tree_lock(&bench->tree);
    names_note_made(names, "guessed/");
    names_note_made(names, "late/");
    names_note_unmarked(names, "late/");
    names_note_marked(names, "late/", MARKER_STORED);
    write_and_remove(names, "guessed/a");
    write_and_remove(names, "late/a");
    tree_unlock(&bench->tree);
    bench_pass(bench, DAY_MS);
    assert_string_equal(bench_list(bench, ""), "");
}

static void a_marker_ends_the_stay_of_the_folders_above_it(void **state) {
    struct bench *bench = *state;
    struct names *names = &bench->tree.names;
    bench->source.directory = NULL;
    tree_lock(&bench->tree);
    bool was_last = write_and_remove(names, "d/unmarked/a");
    names_note_made(names, "d/e/");
    names_note_made(names, "d/e/f/");
    names_note_made(names, "d/e/f/p=1/");
    names_note_unmarked(names, "d/e/f/p=1/");
    names_note_written(names, &(struct object){"d/e/f/p=1/a", "etag", 1, 0});
    names_note_marked(names, "d/e/f/p=1/", FILE_STORED);
    was_last &= write_and_remove(names, "d/e/f/p=1/a");
    names_note_marked(names, "d/e/f/p=1/", MARKER_STORED);
    tree_unlock(&bench->tree);
    assert_true(was_last);
    bench_pass(bench, DAY_MS);
    assert_string_equal(bench_list(bench, ""), "d ");
    assert_string_equal(bench_list(bench, "d"), "unmarked ");
}

static void a_folder_gets_a_new_time_when_another_client_changes_it(void **state) {
    struct bench *bench = *state;
    bench_put(bench, "d/a", "");
    const struct node *folder = bench_node(bench, "d");
    bench_list(bench, "d");
    for (int step = 0; step < 4; step++) {
        int64_t before_ms = folder->mtime_ms;
        if (step == 1 || step == 2)
            bench_put(bench, "d/b", step == 1 ? "new" : "changed");
        if (step == 3)
            bench_remove(bench, "d/a");
        bench_pass(bench, 2 * MINUTE_MS);
        bench_list(bench, "d");
        assert_int_equal(folder->mtime_ms > before_ms, step > 0);
    }
}

static void a_folder_that_is_being_written_is_listed_again_before_anyone_waits(void **state) {
    struct bench *bench = *state;
    bench->source.directory = NULL;
    bench_put(bench, "a.csv", "1");
    bench_node(bench, "a.csv");
    bench_pass(bench, 500);
    assert_int_equal(bench_requests(bench), 1);
    assert_int_equal(bench_lookup(bench, "b.csv", false, NULL), ENOENT);
    assert_int_equal(bench_requests(bench), 0);

    for (int round = 0; round < 3; round++) {
        tree_lock(&bench->tree);
        names_note_written(&bench->tree.names, &(struct object){"a.csv", "new", 1, 0});
        tree_unlock(&bench->tree);
        assert_int_equal(bench_lookup(bench, "b.csv", false, NULL), ENOENT);
        assert_int_equal(bench_requests(bench), 1);
        bench_pass(bench, 500);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        bench_test(one_listing_answers_for_a_folder_until_the_ttl),
        bench_test(an_absence_is_trusted_for_less_than_a_second),
        bench_test(log_folders_are_trusted_for_less_than_a_second),
        bench_test(a_quiet_log_vouches_for_its_table_and_a_commit_shows_its_files),
        bench_test(a_listing_made_for_a_lookup_is_not_shown_later),
        bench_test(a_spark_job_sees_its_tasks_at_once),
        bench_test(a_store_error_is_never_an_absence),
        bench_test(known_names_outlast_a_silent_store),
        bench_test(a_listing_that_crosses_a_change_does_not_undo_it),
        bench_test(one_slow_listing_does_not_leave_a_folder_to_single_requests),
        bench_test(an_emptied_folder_lingers),
        bench_test(a_folder_that_is_being_written_is_listed_again_before_anyone_waits),
        bench_test(a_bucket_folder_that_this_mount_emptied_stays_until_it_is_removed),
        bench_test(a_listing_from_before_a_marker_does_not_keep_its_folder),
        bench_test(a_marker_ends_the_stay_of_the_folders_above_it),
        bench_test(a_folder_gets_a_new_time_when_another_client_changes_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
