#include "tests/fs/write/write_rig.h"

#include "base/mem.h"

#include <sys/stat.h>

#define COPIES FAULT_OP(STORE_COPY)
#define MOVED_COMMIT "u/_delta_log/00000000000000000001.json"

static int rename_key(struct write_rig *rig, const char *from, const char *to,
                      enum write_mode mode) {
    struct object source = rig_head(rig, from);
    struct object copy = {0};
    int rc = writer_copy(rig->writer, &source, to, mode, &copy, &rig->err);
    if (rc == 0)
        rc = writer_finish_rename(rig->writer, &source, to, &rig->err);
    object_free(&source);
    object_free(&copy);
    return rc;
}

static void an_exclusive_rename_is_never_a_copy_request(void **state) {
    struct write_rig *rig = *state;
    static const size_t sizes[] = {0, 10, 33 * MIB};
    char *bytes = random_bytes(1, 33 * MIB);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        char free_key[] = {(char)('x' + i), '\0'};
        rig_put(rig, "a", bytes, sizes[i]);
        rig_put(rig, "b", "taken", 5);
        assert_int_equal(rename_key(rig, "a", "b", WRITE_EXCLUSIVE), -1);
        assert_int_equal(rig->err.code, ERR_EXISTS);
        rig_assert_text(rig, "b", "taken");
        assert_ok(rename_key(rig, "a", free_key, WRITE_EXCLUSIVE), rig->err);
        rig_assert_bytes(rig, free_key, bytes, sizes[i]);
    }
    rig_assert_keys(rig, "b x y z ");
    assert_int_equal(fault_store_count(rig->store, COPIES), 0);
    free(bytes);
}

static void a_private_local_file_stays_private(void **state) {
    struct write_rig *rig = *state;
    char *from = xasprintf("%s/a", rig->folder);
    char *to = xasprintf("%s/b", rig->folder);
    rig_put(rig, "a", "secret", 6);
    assert_int_equal(chmod(from, 0600), 0);
    assert_ok(rename_key(rig, "a", "b", WRITE_EXCLUSIVE), rig->err);
    struct stat status;
    assert_int_equal(stat(to, &status), 0);
    assert_int_equal(status.st_mode & 0777, 0600);
    free(from);
    free(to);
}

static void a_source_that_was_replaced_is_not_renamed(void **state) {
    struct write_rig *rig = *state;
    rig_put(rig, "a", "old", 3);
    struct object old = rig_head(rig, "a");
    struct object copy;
    rig_put(rig, "a", "newer", 5);
    assert_int_equal(writer_copy(rig->writer, &old, "b", WRITE_REPLACE, &copy, &rig->err), -1);
    assert_int_equal(rig->err.code, ERR_STALE);
    rig_assert_keys(rig, "a ");
    object_free(&old);
}

static void a_source_that_stays_fails_a_rename_but_not_a_commit(void **state) {
    struct write_rig *rig = *state;
    rig_put(rig, "draft", "x", 1);
    fault_store_add(
        rig->store,
        (struct fault){.ops = FAULT_OP(STORE_DELETE), .key_has = "draft", .error = ERR_DENIED});
    assert_fails(rename_key(rig, "draft", "b", WRITE_REPLACE), rig->err, ERR_DENIED, "copied to b");
    assert_ok(rename_key(rig, "draft", COMMIT_1, WRITE_REPLACE), rig->err);
    rig_assert_keys(rig, "b draft " COMMIT_1 " ");
}

static void put_table(struct write_rig *rig) {
    rig_put(rig, COMMIT_1, "commit", 6);
    rig_put(rig, "t/empty/", "", 0);
    rig_put(rig, "t/p=1/a", "a", 1);
    rig_put(rig, "t/p=2/b", "b", 1);
    rig_put(rig, "t_old/c", "c", 1);
}

static void count_move(void *count, const struct object *source, const struct object *copy) {
    assert_string_equal(source->key + 1, copy->key + 1);
    ++*(unsigned *)count;
}

static void a_folder_moves_whole_and_alone(void **state) {
    struct write_rig *rig = *state;
    put_table(rig);
    unsigned moved = 0;
    assert_ok(writer_rename_folder(rig->writer, "t/", "u/", count_move, &moved, &rig->err),
              rig->err);
    assert_int_equal(moved, 4);
    rig_assert_keys(rig, "t_old/c " MOVED_COMMIT " u/empty/ u/p=1/a u/p=2/b ");
    assert_ok(writer_rename_folder(rig->writer, "none/", "v/", NULL, NULL, &rig->err), rig->err);
    assert_fails(writer_rename_folder(rig->writer, "u/", "u/v/", NULL, NULL, &rig->err), rig->err,
                 ERR_INVALID, "holds the other");
}

static void a_failed_copy_deletes_nothing_and_publishes_no_log(void **state) {
    struct write_rig *rig = *state;
    put_table(rig);
    fault_store_add(rig->store, (struct fault){.ops = COPIES, .error = ERR_DENIED});
    assert_fails(writer_rename_folder(rig->writer, "t/", "u/", NULL, NULL, &rig->err), rig->err,
                 ERR_DENIED, "t/ is whole");
    rig_assert_keys(rig, COMMIT_1 " t/empty/ t/p=1/a t/p=2/b t_old/c ");
}

static void write_into_the_folder(void *rig, const struct store_request *request) {
    (void)request;
    rig_put(rig, "t/p=1/a", "changed", 7);
    rig_put(rig, "t/p=3/new", "new", 3);
}

static void what_another_writer_changes_meanwhile_moves_too(void **state) {
    struct write_rig *rig = *state;
    put_table(rig);
    fault_store_add(rig->store, (struct fault){.ops = FAULT_OP(STORE_PUT),
                                               .key_has = MOVED_COMMIT,
                                               .before = write_into_the_folder,
                                               .context = rig});
    assert_ok(writer_rename_folder(rig->writer, "t/", "u/", NULL, NULL, &rig->err), rig->err);
    rig_assert_keys(rig, "t_old/c " MOVED_COMMIT " u/empty/ u/p=1/a u/p=2/b u/p=3/new ");
    rig_assert_text(rig, "u/p=1/a", "changed");
}

static void replace_the_source(void *rig, const struct store_request *request) {
    (void)request;
    rig_put(rig, "d/a", "theirs", 6);
}

static void a_source_that_is_replaced_after_its_copy_stays(void **state) {
    struct write_rig *rig = *state;
    fault_store_add(rig->store, (struct fault){.ops = FAULT_OP(STORE_DELETE),
                                               .before = replace_the_source,
                                               .context = rig});
    rig_put(rig, "d/a", "old", 3);
    assert_ok(rename_key(rig, "d/a", "b", WRITE_REPLACE), rig->err);
    rig_assert_text(rig, "d/a", "theirs");
    rig_put(rig, "d/a", "old", 3);
    assert_ok(writer_rename_folder(rig->writer, "d/", "e/", NULL, NULL, &rig->err), rig->err);
    rig_assert_keys(rig, "b d/a e/a ");
    rig_assert_text(rig, "d/a", "theirs");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        RIG_TEST(an_exclusive_rename_is_never_a_copy_request),
        RIG_TEST(a_private_local_file_stays_private),
        RIG_TEST(a_source_that_was_replaced_is_not_renamed),
        RIG_TEST(a_source_that_stays_fails_a_rename_but_not_a_commit),
        RIG_TEST(a_source_that_is_replaced_after_its_copy_stays),
        RIG_TEST(a_folder_moves_whole_and_alone),
        RIG_TEST(a_failed_copy_deletes_nothing_and_publishes_no_log),
        RIG_TEST(what_another_writer_changes_meanwhile_moves_too),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
