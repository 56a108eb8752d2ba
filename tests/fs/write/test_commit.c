#include "tests/fs/write/write_rig.h"

#include "base/mem.h"

#define PUTS FAULT_OP(STORE_PUT)

static void the_first_writer_of_a_commit_wins_in_any_mode(void **state) {
    struct write_rig *rig = *state;
    struct staged *first = rig_stage(rig, COMMIT_1 "#1", "first", 5);
    struct staged *second = rig_stage(rig, COMMIT_1 "#1", "second", 6);
    assert_ok(rig_publish(rig, first, COMMIT_1, WRITE_EXCLUSIVE), rig->err);
    assert_int_equal(fault_store_count(rig->store, PUTS), 3);
    for (enum write_mode mode = WRITE_REPLACE; mode <= WRITE_EXCLUSIVE; mode++) {
        assert_int_equal(rig_publish(rig, second, COMMIT_1, mode), -1);
        assert_int_equal(rig->err.code, ERR_EXISTS);
    }
    assert_int_equal(rig_publish(rig, first, COMMIT_1, WRITE_EXCLUSIVE), -1);
    assert_int_equal(fault_store_count(rig->store, PUTS), 7); /* the proof is made once */
    rig_assert_text(rig, COMMIT_1, "first");
    rig_assert_keys(rig, COMMIT_1 " ");

    struct fs_stats stats = {0};
    writer_stats(rig->writer, &stats);
    assert_int_equal(stats.commits, 1);
    assert_int_equal(stats.commit_conflicts, 4);
    assert_int_equal(stats.failed_uploads, 0);
    staged_close(first);
    staged_close(second);
}

static void a_commit_is_never_empty_and_only_its_writer_extends_it(void **state) {
    struct write_rig *rig = *state;
    struct staged *file = rig_stage(rig, COMMIT_1, "", 0);
    assert_fails(rig_publish(rig, file, COMMIT_1, WRITE_REPLACE), rig->err, ERR_INVALID, "empty");
    for (uint64_t at = 0; at < 2; at++) {
        assert_ok(staged_write(file, at, "x", 1, &rig->err), rig->err);
        assert_ok(rig_publish(rig, file, COMMIT_1, WRITE_REPLACE), rig->err);
    }
    staged_close(file);

    struct object commit = rig_head(rig, COMMIT_1);
    assert_ok(staged_load(rig->writer, &commit, 1, &file, &rig->err), rig->err);
    assert_int_equal(rig_publish(rig, file, COMMIT_1, WRITE_REPLACE), -1);
    rig_assert_text(rig, COMMIT_1, "xx");
    staged_close(file);
    object_free(&commit);
}

static void a_proof_that_failed_is_tried_again(void **state) {
    struct write_rig *rig = *state;
    struct staged *file = rig_stage(rig, COMMIT_1, "x", 1);
    fault_store_add(rig->store, (struct fault){.ops = PUTS,
                                               .key_has = "t/_tarn/",
                                               .times = 1,
                                               .error = ERR_TRANSIENT,
                                               .lose_reply = true});
    assert_fails(rig_publish(rig, file, COMMIT_1, WRITE_REPLACE), rig->err, ERR_TRANSIENT,
                 "cannot check");
    assert_ok(rig_publish(rig, file, COMMIT_1, WRITE_REPLACE), rig->err);
    rig_assert_keys(rig, COMMIT_1 " ");
    staged_close(file);
}

static void a_store_without_the_condition_gets_no_commit(void **state) {
    struct write_rig *rig = *state;
    fault_store_add(rig->store,
                    (struct fault){.ops = PUTS, .key_has = "_tarn/", .error = ERR_UNSUPPORTED});
    struct staged *file = rig_stage(rig, "a", "x", 1);
    assert_fails(rig_publish(rig, file, COMMIT_1, WRITE_REPLACE), rig->err, ERR_UNSUPPORTED,
                 "does not enforce");
    assert_fails(rig_publish(rig, file, "a", WRITE_EXCLUSIVE), rig->err, ERR_UNSUPPORTED,
                 "does not enforce");
    assert_ok(rig_publish(rig, file, "a", WRITE_NEW), rig->err);
    rig_assert_keys(rig, "a ");
    staged_close(file);
}

static void a_large_file_needs_its_own_proof(void **state) {
    struct write_rig *rig = *state;
    char *bytes = random_bytes(1, PART_SIZE + 1);
    fault_store_add(rig->store, (struct fault){.ops = FAULT_OP(STORE_UPLOAD_COMPLETE),
                                               .key_has = "_tarn/",
                                               .error = ERR_UNSUPPORTED});
    struct staged *file = rig_stage(rig, "a", bytes, PART_SIZE + 1);
    assert_fails(rig_publish(rig, file, "a", WRITE_EXCLUSIVE), rig->err, ERR_UNSUPPORTED,
                 "multipart");
    assert_ok(rig_publish(rig, file, COMMIT_1, WRITE_EXCLUSIVE), rig->err);
    rig_assert_keys(rig, COMMIT_1 " ");
    staged_close(file);
    free(bytes);
}

static void lose_next_commit_reply(struct write_rig *rig) {
    fault_store_add(rig->store, (struct fault){.ops = PUTS,
                                               .key_has = ".json",
                                               .times = 1,
                                               .error = ERR_TRANSIENT,
                                               .lose_reply = true});
}

static void a_commit_that_landed_unseen_is_no_conflict_when_repeated(void **state) {
    struct write_rig *rig = *state;
    struct staged *file = rig_stage(rig, COMMIT_1 "#1", "x", 1);
    lose_next_commit_reply(rig);
    assert_int_equal(rig_publish(rig, file, COMMIT_1, WRITE_EXCLUSIVE), -1);
    assert_int_equal(rig->err.code, ERR_TRANSIENT);
    assert_ok(rig_publish(rig, file, COMMIT_1, WRITE_EXCLUSIVE), rig->err);
    staged_close(file);
}

static void other_content_does_not_pass_for_a_commit_that_landed_unseen(void **state) {
    struct write_rig *rig = *state;
    struct staged *file = rig_stage(rig, COMMIT_1 "#1", "x", 1);
    lose_next_commit_reply(rig);
    assert_int_equal(rig_publish(rig, file, COMMIT_1, WRITE_EXCLUSIVE), -1);
    assert_ok(staged_write(file, 0, "y", 1, &rig->err), rig->err);
    assert_int_equal(rig_publish(rig, file, COMMIT_1, WRITE_EXCLUSIVE), -1);
    assert_int_equal(rig->err.code, ERR_EXISTS);
    staged_close(file);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        RIG_TEST(the_first_writer_of_a_commit_wins_in_any_mode),
        RIG_TEST(a_commit_is_never_empty_and_only_its_writer_extends_it),
        RIG_TEST(a_proof_that_failed_is_tried_again),
        RIG_TEST(a_store_without_the_condition_gets_no_commit),
        RIG_TEST(a_large_file_needs_its_own_proof),
        RIG_TEST(a_commit_that_landed_unseen_is_no_conflict_when_repeated),
        RIG_TEST(other_content_does_not_pass_for_a_commit_that_landed_unseen),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
