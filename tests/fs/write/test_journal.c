#include "tests/fs/write/write_rig.h"

#include "base/file.h"
#include "base/mem.h"
#include "base/text.h"
#include "fs/write/upload.h"

#include <unistd.h>

static void mount_again(struct write_rig *rig) {
    struct journal *journal = NULL;
    assert_ok(journal_open(&journal, rig->staging, rig->store, &rig->err), rig->err);
    journal_close(journal);
}

static struct upload *begin(struct write_rig *rig, struct writer *writer) {
    struct token token = token_new();
    struct upload *upload = NULL;
    assert_ok(upload_begin(writer, &(struct target){.key = "a"}, &token, &upload, &rig->err),
              rig->err);
    return upload;
}

/* Leaves an upload and a probe behind, as a mount that was killed does. */
static void mount_and_die(struct write_rig *rig) {
    struct writer *writer = NULL;
    assert_ok(writer_open(&writer, rig->staging, &rig->source, NULL, clock_system(), &rig->err),
              rig->err);
    struct upload *upload = begin(rig, writer);
    struct journal_entry entry;
    rig_put(rig, "_tarn/probe-1", "x", 1);
    assert_ok(
        journal_add(writer->journal, &(struct leftover){.key = "_tarn/probe-1"}, &entry, &rig->err),
        rig->err);
    free(upload->key);
    free(upload->id);
    free(upload);
    writer_close(writer);
}

static void only_a_dead_mounts_work_is_undone(void **state) {
    struct write_rig *rig = *state;
    struct upload *live = begin(rig, rig->writer);
    mount_and_die(rig);
    assert_int_equal(rig_count_uploads(rig), 2);
    mount_again(rig);
    assert_int_equal(rig_count_uploads(rig), 1);
    rig_assert_keys(rig, "");
    upload_end(live);
}

static void what_cannot_be_undone_now_waits_for_the_next_mount(void **state) {
    struct write_rig *rig = *state;
    mount_and_die(rig);
    fault_store_reset_counts(rig->store);
    fault_store_add(rig->store, (struct fault){.error = ERR_TRANSIENT});
    mount_again(rig);
    assert_int_equal(fault_store_count(rig->store, 0), 1);
    fault_store_clear(rig->store);
    mount_again(rig);
    rig_assert_keys(rig, "");
}

#define DEAD "mount-0123456789abcdef/"
#define DEAD_ENTRY DEAD "entry-0123456789abcdef"

static bool survives(struct write_rig *rig, const char *entry, size_t length) {
    write_file(rig->staging, DEAD_ENTRY, entry, length);
    write_file(rig->staging, DEAD "data-0123456789abcdef", "x", 1);
    mount_again(rig);
    char *path = xasprintf("%s/" DEAD_ENTRY, rig->staging);
    bool left = unlink(path) == 0;
    free(path);
    mount_again(rig);
    return left;
}

static void an_entry_that_is_not_understood_deletes_nothing(void **state) {
    struct write_rig *rig = *state;
    rig_put(rig, "key", "x", 1);
    struct buf entry = {0};
    buf_printf(&entry, "tarn-staging 1%c%s%ckey%cid%c", 0, rig->store->identity, 0, 0, 0);
    for (size_t length = 0; length < entry.length; length++)
        assert_false(survives(rig, entry.data, length));
    static const char other_store[] = "tarn-staging 1\0s3://other\0key\0id";
    assert_true(survives(rig, other_store, sizeof other_store));
    buf_truncate(&entry, 0);
    entry_encode(rig->store->identity, &(struct leftover){.key = "key"}, &entry);
    assert_false(survives(rig, entry.data, entry.length));
    buf_truncate(&entry, 0);
    buf_printf(&entry, "tarn-staging 2%c%s%ckey%c%c", 0, rig->store->identity, 0, 0, 0);
    assert_true(survives(rig, entry.data, entry.length));
    assert_int_equal(fault_store_count(rig->store, 0), 0);
    buf_free(&entry);
}

static void the_users_own_files_in_the_staging_folder_stay(void **state) {
    struct write_rig *rig = *state;
    static const char *const names[] = {"mount-backup/data-2024.csv", "mount-backup/entry-form",
                                        DEAD "data-2024.csv"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        write_file(rig->staging, names[i], "x", 1);
        mount_again(rig);
        char *path = xasprintf("%s/%s", rig->staging, names[i]);
        assert_int_equal(unlink(path), 0);
        path[key_folder_length(path)] = '\0';
        assert_int_equal(rmdir(path), 0);
        free(path);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        RIG_TEST(only_a_dead_mounts_work_is_undone),
        RIG_TEST(what_cannot_be_undone_now_waits_for_the_next_mount),
        RIG_TEST(an_entry_that_is_not_understood_deletes_nothing),
        RIG_TEST(the_users_own_files_in_the_staging_folder_stay),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
