/* Listing ahead of a walk, and the cache's questions about what has been listed. */
#include "base/mem.h"
#include "fs/tree/hints.h"
#include "tests/fs/tree/bench.h"
#include "tests/support/unit.h"

#include <stdio.h>

enum { FOLDERS = 200 };

static void make_folders(struct bench *bench) {
    for (int i = 0; i < FOLDERS; i++) {
        char key[32];
        snprintf(key, sizeof key, "d%03d/file", i);
        bench_put(bench, key, "");
    }
    bench_list(bench, "");
    assert_int_equal(bench_requests(bench), 1);
}

/* Returns whether the folder had been listed ahead. */
static bool visit(struct bench *bench, int number) {
    char name[32];
    snprintf(name, sizeof name, "d%03d/", number);
    assert_true(fault_store_wait_idle(bench->source.store));
    tree_lock(&bench->tree);
    bool ready = !names_need_listing(&bench->tree.names, name, "");
    tree_unlock(&bench->tree);
    assert_string_equal(bench_list(bench, name), "file ");
    return ready;
}

static void a_walk_in_either_direction_waits_only_for_its_first_folder(void **state) {
    struct bench *bench = *state;
    make_folders(bench);
    for (int backwards = 0; backwards <= 1; backwards++) {
        int misses = 0;
        for (int i = 0; i < FOLDERS; i++)
            misses += !visit(bench, backwards ? FOLDERS - 1 - i : i);
        assert_int_equal(misses, 1);
        assert_int_equal(bench_requests(bench), FOLDERS);
        bench_pass(bench, 2 * MINUTE_MS);
        bench_list(bench, "");
        bench_requests(bench);
    }
}

static void a_person_who_looks_around_lists_nothing_more(void **state) {
    struct bench *bench = *state;
    make_folders(bench);
    for (int i = 0; i < 5; i++) {
        bench_pass(bench, 3 * SECOND_MS);
        visit(bench, i);
    }
    assert_int_equal(bench_requests(bench), 5);
}

static void a_walk_that_skips_most_folders_wastes_little(void **state) {
    struct bench *bench = *state;
    make_folders(bench);
    for (int i = 0; i < FOLDERS; i += 40)
        visit(bench, i);
    assert_in_range(bench_requests(bench), 5, 20);
}

static void assert_keys(struct object *objects, size_t count, const char *want) {
    struct buf keys = {0};
    for (size_t i = 0; i < count; i++) {
        buf_printf(&keys, "%s ", objects[i].key);
        object_free(&objects[i]);
    }
    assert_string_equal(buf_text(&keys), want);
    buf_free(&keys);
}

static void the_hints_know_neighbours_and_tables(void **state) {
    struct bench *bench = *state;
    static const char *const keys[] = {"t/_delta_log/00000000000000000000.json",
                                       "t/p=1/a",
                                       "t/p=1/b",
                                       "t/p=1/c",
                                       "t/p=2/unlisted",
                                       "t/p=3/q=1/d",
                                       "t/p=3/q=2/e",
                                       "t/z",
                                       "u/f"};
    static const char *const listed[] = {"t/p=1/a", "t/p=3/q=1/d", "t/p=3/q=2/e", "u/f"};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        bench_put(bench, keys[i], "");
    for (size_t i = 0; i < COUNT_OF(listed); i++)
        bench_node(bench, listed[i]);
    bench_requests(bench);

    struct folders *folders = &bench->tree.names.folders;
    struct object out[8];
    assert_keys(out, hints_following(folders, "t/", "t/p=1/a", out, 8),
                "t/p=1/b t/p=1/c t/p=3/q=1/d t/p=3/q=2/e t/z ");
    assert_keys(out, hints_following(folders, "t/p=1/", "t/p=1/b", out, 8), "t/p=1/c ");
    assert_keys(out, hints_following(folders, "t/", "t/p=1/", out, 2), "t/p=1/a t/p=1/b ");
    assert_keys(out, hints_following(folders, "", "t/z", out, 8), "u/f ");
    assert_keys(out, hints_preceding(folders, "t/p=1/c", out, 8), "t/p=1/b t/p=1/a ");
    names_note_reaped(&bench->tree.names, "t/p=1/b");
    assert_keys(out, hints_following(folders, "t/", "t/p=1/a", out, 1), "t/p=1/c ");

    struct cache_hint hint = {0};
    hints_describe(folders, "u/f", &hint);
    assert_false(hint.in_table);
    hints_describe(folders, "t/", &hint);
    assert_true(hint.in_table);
    hint = (struct cache_hint){0};
    hints_describe(folders, "t/p=3/q=1/d", &hint);
    assert_true(hint.in_table);
    assert_int_equal(hint.table_length, 2);
    assert_int_equal(hint.partition_count, 6);
}

static void a_doubt_reaches_all_under_a_folder_and_nothing_else(void **state) {
    (void)state;
    static const char *const prefixes[] = {"a/b/c/d/", "a/b/e/", "a/bc/", "a/", "x/b/"};
    struct folders folders;
    folders_init(&folders, SIZE_MAX);
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        folder_add_fact(&folders, folders_get(&folders, prefixes[i], strlen(prefixes[i])), "name",
                        &(struct known){.kind = NAME_FOLDER});
    assert_null(folders_find(&folders, "a/b/", 4));
    folders_doubt_all(&folders, "a/b/", 5);
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        assert_int_equal(folders_find(&folders, prefixes[i], strlen(prefixes[i]))->doubted_us,
                         i < 2 ? 5 : NEVER_US);
    folders_free(&folders);
    assert_null(folders.by_prefix);
    assert_int_equal(folders.bytes, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        bench_test(a_walk_in_either_direction_waits_only_for_its_first_folder),
        bench_test(a_person_who_looks_around_lists_nothing_more),
        bench_test(a_walk_that_skips_most_folders_wastes_little),
        bench_test(the_hints_know_neighbours_and_tables),
        cmocka_unit_test(a_doubt_reaches_all_under_a_folder_and_nothing_else),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
