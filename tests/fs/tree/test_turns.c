#include "fs/tree/turns.h"

#include "base/mem.h"
#include "base/pool.h"
#include "tests/fs/tree/bench.h"
#include "tests/support/unit.h"

static int set_up(void **state) {
    bench_open(state);
    static const char *const keys[] = {"lake/t/_delta_log/0.json", "lake/t/p/a", "lake/t/p/b",
                                       "lake/t_old/_delta_log/0.json"};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        bench_put(*state, keys[i], "");
    return 0;
}

static struct turn new_name(struct bench *bench, const char *folder, const char *name) {
    return (struct turn){.folder = bench_node(bench, folder), .name = name};
}

static struct turn folder_move(struct bench *bench, const char *folder) {
    return (struct turn){.node = bench_node(bench, folder),
                         .folder = bench->tree.nodes.root,
                         .name = "moved",
                         .makes_folder = true};
}

static int take(struct bench *bench, struct turn *turn) {
    tree_lock(&bench->tree);
    int result = turn_take(&bench->tree, turn, &(struct ask){0});
    tree_unlock(&bench->tree);
    return result;
}

static void end(struct bench *bench, struct turn *turn) {
    tree_lock(&bench->tree);
    turn_end(&bench->tree, turn);
    tree_unlock(&bench->tree);
}

static bool is_free(struct bench *bench, struct turn turn) {
    bool taken = take(bench, &turn) == 0;
    if (taken)
        end(bench, &turn);
    return taken;
}

static void a_batch_holds_commits_moves_and_its_own_keys(void **state) {
    struct bench *bench = *state;
    bench_node(bench, "lake/t/p/b")->opens++;
    assert_true(turns_begin_batch(&bench->tree, "lake/t/"));
    assert_true(turns_claim(&bench->tree, "lake/t/p/a"));
    assert_false(turns_claim(&bench->tree, "lake/t/p/b"));

    assert_false(is_free(bench, new_name(bench, "lake/t/_delta_log", "1.json")));
    assert_false(is_free(bench, new_name(bench, "lake/t/p", "a")));
    assert_false(is_free(bench, folder_move(bench, "lake")));
    assert_false(is_free(bench, folder_move(bench, "lake/t/p")));
    assert_true(is_free(bench, new_name(bench, "lake/t/p", "c")));
    assert_true(is_free(bench, new_name(bench, "lake/t_old/_delta_log", "1.json")));

    turns_end_batch(&bench->tree, "lake/t/");
    assert_true(is_free(bench, new_name(bench, "lake/t/_delta_log", "1.json")));
    assert_true(is_free(bench, new_name(bench, "lake/t/p", "a")));
}

static void nothing_is_reaped_or_changed_under_a_folder_that_moves(void **state) {
    struct bench *bench = *state;
    static const char *const folders[] = {"lake", "lake/t", "lake/t/p"};
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        struct turn file = {.node = bench_node(bench, "lake/t/p/a")};
        struct turn move = folder_move(bench, folders[i]);
        assert_int_equal(take(bench, &move), 0);
        assert_false(turns_begin_batch(&bench->tree, "lake/t/"));
        assert_false(turns_begin_batch(&bench->tree, "moved/t/"));
        assert_false(is_free(bench, file));
        assert_true(node_is_local(file.node));
        end(bench, &move);
        assert_true(is_free(bench, file));
    }
}

static void a_key_that_is_being_written_cannot_be_claimed(void **state) {
    struct bench *bench = *state;
    struct turn write = new_name(bench, "lake/t/p", "a");
    assert_int_equal(take(bench, &write), 0);
    assert_true(turns_begin_batch(&bench->tree, "lake/t/"));
    assert_false(turns_claim(&bench->tree, "lake/t/p/a"));
    turns_end_batch(&bench->tree, "lake/t/");
    end(bench, &write);
}

struct race {
    struct bench *bench;
    atomic_bool committed, began_early;
};

static void *run_batch(void *argument) {
    struct race *race = argument;
    tree_lock(&race->bench->tree);
    turns_begin_batch(&race->bench->tree, "lake/t/");
    race->began_early = !race->committed;
    turns_end_batch(&race->bench->tree, "lake/t/");
    tree_unlock(&race->bench->tree);
    return NULL;
}

static void a_batch_waits_for_a_commit_under_way(void **state) {
    struct race race = {.bench = *state};
    struct turn commit = new_name(race.bench, "lake/t/_delta_log", "1.json");
    assert_int_equal(take(race.bench, &commit), 0);
    pthread_t reaper = thread_start("reaper", run_batch, &race);
    clock_system()->sleep_ms(clock_system(), 50);
    race.committed = true;
    end(race.bench, &commit);
    pthread_join(reaper, NULL);
    assert_false(race.began_early);
}

#define turn_test(test) cmocka_unit_test_setup_teardown(test, set_up, bench_close)

int main(void) {
    const struct CMUnitTest tests[] = {
        turn_test(a_batch_holds_commits_moves_and_its_own_keys),
        turn_test(nothing_is_reaped_or_changed_under_a_folder_that_moves),
        turn_test(a_key_that_is_being_written_cannot_be_claimed),
        turn_test(a_batch_waits_for_a_commit_under_way),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
