/* What a TTL of one second costs in requests. */
#include "base/mem.h"
#include "tests/fs/tree/bench.h"
#include "tests/support/unit.h"

#include <stdio.h>

#define PLAIN "d/f%03d"
#define UNIQUE "part-%03d-0b0e1d5c-7a31-4c5e-9d2f-3c1b6a8e4f70.parquet"

struct path {
    char text[96];
};

#define PATH_OF(...) path_of(&(struct path){0}, __VA_ARGS__)

__attribute__((format(printf, 2, 3))) static const char *path_of(struct path *path, const char *fmt,
                                                                 ...) {
    va_list args;
    va_start(args, fmt);
    vsnprintf(path->text, sizeof path->text, fmt, args);
    va_end(args);
    return path->text;
}

static struct bench *with_default_ttl(void **state) {
    struct bench *bench = *state;
    bench->tree.names.ttl_us = SECOND_MS * 1000;
    return bench;
}

/* As the kernel's request goes: first on a thread that may not wait. */
static void look_up(struct bench *bench, const char *path) {
    while (bench_lookup(bench, path, false, NULL) == MUST_WAIT)
        assert_true(fault_store_wait_idle(bench->source.store));
    bench_node(bench, path);
}

static void let_it_expire(struct bench *bench) {
    bench_requests(bench);
    bench_pass(bench, 3 * SECOND_MS);
}

static void one_listing_checks_a_folder(void **state) {
    struct bench *bench = with_default_ttl(state);
    for (int i = 0; i < 100; i++)
        bench_put(bench, PATH_OF(PLAIN, i), "");
    for (int round = 0; round < 2; round++) {
        let_it_expire(bench);
        for (int i = 0; i < 100; i++)
            look_up(bench, PATH_OF(PLAIN, i));
        assert_int_equal(bench_requests(bench), 2); /* the root, and the folder */
    }
}

static void a_head_checks_one_file_of_a_crowded_folder(void **state) {
    struct bench *bench = with_default_ttl(state);
    for (int i = 0; i < 300; i++)
        bench_put(bench, PATH_OF("f%03d", i), "");
    bench_list(bench, "");
    let_it_expire(bench);
    look_up(bench, "f007");
    assert_int_equal(fault_store_count(bench->source.store, FAULT_OP(STORE_HEAD)), 1);
    assert_int_equal(bench_requests(bench), 1);
    let_it_expire(bench);
    for (int i = 0; i < 300; i++)
        look_up(bench, PATH_OF("f%03d", i));
    assert_int_equal(bench_requests(bench), 3);

    let_it_expire(bench);
    bench_remove(bench, "f007");
    bench_put(bench, "f007/inside", "");
    assert_true(bench_node(bench, "f007")->is_folder);
}

static void only_a_tables_unique_files_go_unchecked(void **state) {
    struct bench *bench = with_default_ttl(state);
    bench->source.directory = NULL;
    bench_put(bench, "t/_delta_log/0.json", "");
    for (int i = 0; i < 20; i++) {
        bench_put(bench, PATH_OF("t/p=%d/" UNIQUE, i, i), "");
        bench_put(bench, PATH_OF("plain/" UNIQUE, i), "");
    }
    bench_put(bench, "t/p=0/reused.parquet", "");
    for (int round = 0; round < 2; round++) {
        let_it_expire(bench);
        for (int i = 0; i < 20; i++)
            look_up(bench, PATH_OF("t/p=%d/" UNIQUE, i, i));
    }
    assert_int_equal(bench_requests(bench), 2); /* the root, and the table's */

    look_up(bench, PATH_OF("plain/" UNIQUE, 0));
    bench_put(bench, PATH_OF("plain/" UNIQUE, 0), "new");
    bench_put(bench, "t/p=0/reused.parquet", "new");
    let_it_expire(bench);
    assert_int_equal(bench_node(bench, PATH_OF("plain/" UNIQUE, 0))->size, 3);
    assert_int_equal(bench_node(bench, "t/p=0/reused.parquet")->size, 3);
}

static void a_walk_is_served_from_its_listing_once_and_while_it_moves(void **state) {
    struct bench *bench = with_default_ttl(state);
    struct tree *tree = &bench->tree;
    for (int i = 0; i < 20; i++)
        bench_put(bench, PATH_OF("f%03d", i), "");
    for (int round = 0; round < 2; round++) {
        bench_list(bench, "");
        tree_lock(tree);
        for (int i = 0; i < 20; i++) {
            struct found found;
            assert_true(tree_peek(tree, tree->nodes.root, "", PATH_OF("f%03d", i), &found));
            node_count_lookup(&tree->nodes, found.node);
            node_release(&tree->nodes, found.node);
        }
        tree_unlock(tree);
        bench_requests(bench);
        for (int i = 0; i < 19; i++) {
            bench_pass(bench, 400);
            bench_node(bench, PATH_OF("f%03d", i));
        }
        assert_int_equal(bench_requests(bench), 0);
        bench_pass(bench, round * SECOND_MS);
        bench_node(bench, round ? "f019" : "f018"); /* after a pause, or for the second time */
        assert_int_equal(bench_requests(bench), 1);
    }
}

static void a_slow_walk_lists_no_folder_twice(void **state) {
    struct bench *bench = with_default_ttl(state);
    for (int i = 0; i < 60; i++)
        bench_put(bench, PATH_OF("d%02d/f", i), "");
    bench_list(bench, "");
    bench_requests(bench);
    for (int i = 0; i < 60; i++) {
        bench_pass(bench, 100);
        bench_list(bench, PATH_OF("d%02d", i));
        assert_true(fault_store_wait_idle(bench->source.store));
    }
    assert_in_range(bench_requests(bench), 60, 60 + 6); /* and the root, once a second */
}

static void files_that_are_opened_folder_by_folder_are_checked_ahead(void **state) {
    struct bench *bench = with_default_ttl(state);
    for (int i = 0; i < 40; i++)
        bench_put(bench, PATH_OF("d%02d/f", i), "");
    bench_list(bench, "");
    for (int i = 0; i < 40; i++)
        bench_list(bench, PATH_OF("d%02d", i));
    let_it_expire(bench);
    int waits = 0;
    for (int i = 0; i < 40; i++) {
        waits += bench_lookup(bench, PATH_OF("d%02d/f", i), false, NULL) == MUST_WAIT;
        assert_true(fault_store_wait_idle(bench->source.store));
        look_up(bench, PATH_OF("d%02d/f", i));
    }
    assert_in_range(waits, 1, 3);
    assert_int_equal(bench_requests(bench), 41);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        bench_test(one_listing_checks_a_folder),
        bench_test(a_head_checks_one_file_of_a_crowded_folder),
        bench_test(only_a_tables_unique_files_go_unchecked),
        bench_test(a_walk_is_served_from_its_listing_once_and_while_it_moves),
        bench_test(a_slow_walk_lists_no_folder_twice),
        bench_test(files_that_are_opened_folder_by_folder_are_checked_ahead),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
