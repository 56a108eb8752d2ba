/* Random changes, lookups and readings of one folder against a plain array. The store gives tiny
 * pages and the tree has little memory, so that names fall on every kind of boundary. */
#include "base/mem.h"
#include "tests/fs/tree/bench.h"
#include "tests/support/unit.h"

#include <errno.h>

/* '-' and '.' sort before '/', and '0' after it. */
static const char *const NAMES[] = {"a",  "a-", "a--", "a-b", "a.", "a.b",
                                    "a0", "b",  "b-",  "b-c", "b0", "c"};
enum { NAME_COUNT = COUNT_OF(NAMES) };

struct small_pages {
    struct store store, *inner;
    unsigned size;
};

static void submit_small(struct store *self, struct store_request *request) {
    const struct small_pages *layer = (struct small_pages *)self;
    if (request->op == STORE_LIST && request->list.max_keys == 0)
        request->list.max_keys = layer->size;
    layer->inner->submit(layer->inner, request);
}

struct model {
    struct bench *bench;
    struct rng rng;
    enum name_kind kinds[NAME_COUNT];
};

/* Changes a name in the store, and tells the tree as the mount's operations do. */
static size_t change_any(struct model *model) {
    struct bench *bench = model->bench;
    size_t index = rng_below(&model->rng, NAME_COUNT);
    enum name_kind *kind = &model->kinds[index];
    bool was_absent = *kind == NAME_ABSENT;
    bool is_folder = was_absent ? rng_below(&model->rng, 2) : *kind == NAME_FOLDER;
    char *key = xasprintf("%s%s", NAMES[index], is_folder ? "/" : "");
    char *file = xasprintf("%s%s", key, is_folder ? "in" : "");
    if (was_absent)
        bench_put(bench, file, "");
    else
        bench_remove(bench, file);
    if (!was_absent && is_folder)
        bench_remove(bench, key);

    tree_lock(&bench->tree);
    if (was_absent)
        names_note_written(&bench->tree.names, &(struct object){key, "etag", 0, 0});
    else
        names_note_removed(&bench->tree.names, key);
    tree_unlock(&bench->tree);
    *kind = !was_absent ? NAME_ABSENT : is_folder ? NAME_FOLDER : NAME_FILE;
    free(key);
    free(file);
    return index;
}

static void look_up_any(struct model *model) {
    size_t index = rng_below(&model->rng, NAME_COUNT);
    struct found found;
    int result = bench_lookup(model->bench, NAMES[index], true, &found);
    assert_int_equal(result, model->kinds[index] == NAME_ABSENT ? ENOENT : 0);
    if (result == 0)
        assert_int_equal(found.node->is_folder, model->kinds[index] == NAME_FOLDER);
}

static size_t index_of(const char *name) {
    size_t index = 0;
    while (index < NAME_COUNT - 1 && strcmp(NAMES[index], name) != 0)
        index++;
    assert_string_equal(NAMES[index], name);
    return index;
}

static void read_amid_changes(struct model *model) {
    struct tree *tree = &model->bench->tree;
    struct cursor cursor = {0};
    unsigned seen[NAME_COUNT] = {0};
    bool touched[NAME_COUNT] = {0};
    for (uint64_t at = 0;; at++) {
        struct ask ask = {.at_us = model->bench->clock.steady_us, .may_wait = true};
        tree_lock(tree);
        int result = cursor_seek(tree, tree->nodes.root, &cursor, at, &ask);
        tree_unlock(tree);
        assert_int_equal(result, 0);
        enum listed_kind kind;
        const char *name = cursor_name(&cursor, at, &kind);
        if (!name)
            break;
        size_t index = index_of(name);
        seen[index]++;
        if (!touched[index] && kind != LISTED_EITHER)
            assert_int_equal(kind == LISTED_FOLDER, model->kinds[index] == NAME_FOLDER);
        if (rng_below(&model->rng, 4) == 0)
            touched[change_any(model)] = true;
    }
    cursor_reset(&cursor);
    for (size_t i = 0; i < NAME_COUNT; i++)
        if (seen[i] > 1 || (!touched[i] && seen[i] != (model->kinds[i] != NAME_ABSENT)))
            fail_msg("\"%s\" was listed %u times", NAMES[i], seen[i]);
}

static void run(uint64_t seed) {
    void *state;
    bench_open(&state);
    struct model model = {.bench = state, .rng = {seed}};
    struct bench *bench = model.bench;
    struct small_pages layer = {.inner = bench->source.store, .size = 1 + seed % 4};
    layer.store = (struct store){.submit = submit_small, .hurry = store_never_queues};
    bench->source.store = &layer.store;
    bench->tree.names.folders.budget = seed % 3 == 0 ? 2500 : 100000;

    for (int step = 0; step < 150; step++) {
        uint64_t choice = rng_below(&model.rng, 10);
        if (choice < 3)
            change_any(&model);
        else if (choice < 7)
            look_up_any(&model);
        else if (choice < 9)
            read_amid_changes(&model);
        else
            bench_pass(bench, rng_below(&model.rng, 4) ? SECOND_MS : 2 * MINUTE_MS);
    }
    assert_true(fault_store_wait_idle(layer.inner));
    assert_true(bench->tree.names.folders.bytes <= bench->tree.names.folders.budget);
    bench->source.store = layer.inner;
    bench_close(&state);
}

static void the_tree_agrees_with_the_model(void **state) {
    (void)state;
    for (uint64_t seed = 1; seed <= 24; seed++)
        run(seed);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_tree_agrees_with_the_model)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
