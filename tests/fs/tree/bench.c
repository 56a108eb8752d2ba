#include "tests/fs/tree/bench.h"

#include "base/mem.h"
#include "base/units.h"
#include "tests/support/unit.h"

#include <stdio.h>

int bench_open(void **state) {
    struct bench *bench = xcalloc(1, sizeof *bench);
    struct err err;
    bench->folder = temp_folder_new();
    fake_clock_init(&bench->clock, DAY_MS);
    assert_ok(source_open(&bench->source, bench->folder, &(struct source_options){0},
                          clock_system(), &err),
              err);
    bench->source.store = fault_store_wrap(bench->source.store);
    struct tree_options options = {.ttl_ms = MINUTE_MS, .listing_budget = 8 * MIB};
    tree_init(&bench->tree, &options, &bench->source, &bench->clock.clock);
    *state = bench;
    return 0;
}

int bench_close(void **state) {
    struct bench *bench = *state;
    tree_destroy(&bench->tree);
    source_close(&bench->source);
    temp_folder_remove(bench->folder);
    buf_free(&bench->text);
    free(bench);
    return 0;
}

void bench_put(struct bench *bench, const char *key, const char *text) {
    write_file(bench->folder, key, text, strlen(text));
}

void bench_remove(struct bench *bench, const char *key) {
    char *path = xasprintf("%s/%s", bench->folder, key);
    assert_int_equal(remove(path), 0);
    free(path);
}

void bench_pass(struct bench *bench, int64_t ms) {
    fake_clock_advance(&bench->clock, ms);
}

uint64_t bench_requests(struct bench *bench) {
    assert_true(fault_store_wait_idle(bench->source.store));
    uint64_t count = fault_store_count(bench->source.store, 0);
    fault_store_reset_counts(bench->source.store);
    return count;
}

static struct ask ask_now(struct bench *bench, bool may_wait) {
    return (struct ask){.at_us = bench->clock.steady_us, .may_wait = may_wait};
}

int bench_lookup(struct bench *bench, const char *path, bool may_wait, struct found *out) {
    struct tree *tree = &bench->tree;
    struct found found = {.node = tree->nodes.root};
    char *copy = xstrdup(path);
    char *rest = copy;
    int result = 0;
    tree_lock(tree);
    for (const char *name; result == 0 && (name = strtok_r(rest, "/", &rest));) {
        struct ask ask = ask_now(bench, may_wait);
        result = tree_lookup(tree, found.node, name, &ask, &found);
        if (result == 0) {
            node_count_lookup(&tree->nodes, found.node);
            node_release(&tree->nodes, found.node);
        }
    }
    tree_unlock(tree);
    free(copy);
    if (out)
        *out = found;
    return result;
}

struct node *bench_node(struct bench *bench, const char *path) {
    struct found found;
    assert_int_equal(bench_lookup(bench, path, true, &found), 0);
    return found.node;
}

const char *bench_list(struct bench *bench, const char *path) {
    struct node *folder = bench_node(bench, path);
    struct cursor cursor = {0};
    struct ask ask = ask_now(bench, true);
    enum listed_kind kind;
    int result;
    buf_truncate(&bench->text, 0);
    tree_lock(&bench->tree);
    for (uint64_t at = 0; (result = cursor_seek(&bench->tree, folder, &cursor, at, &ask)) == 0 &&
                          cursor_name(&cursor, at, &kind);
         at++)
        buf_printf(&bench->text, "%s ", cursor_name(&cursor, at, &kind));
    tree_unlock(&bench->tree);
    cursor_reset(&cursor);
    assert_int_equal(result, 0);
    return buf_text(&bench->text);
}
