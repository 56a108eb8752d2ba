#include "base/mem.h"
#include "gc/own.h"
#include "gc/undelete.h"
#include "tests/gc/delete/rig.h"

#define TRASH "t/_tarn/trash/"
#define WRITES (FAULT_OP(STORE_PUT) | FAULT_OP(STORE_UPLOAD_COMPLETE))

static const struct undelete_options last_pass = {false, GC_UNSET, GC_UNSET, DAY_MS};
static const struct undelete_options list_all = {true, GC_UNSET, GC_UNSET, DAY_MS};

static void note_outcome(void *letters, const struct undelete_entry *entry) {
    buf_add_char(letters, "lrxf"[entry->outcome]);
}

/* On a host that has never seen the table. `want` has a letter for each file: listed, restored,
 * exists (x) or failed. */
static int undelete(struct rig *rig, struct undelete_options options, const char *want) {
    char *state = temp_folder_new();
    struct gc *gc = NULL;
    assert_ok(gc_open(&gc, state, &rig->source, NULL, &rig->time.clock, &rig->err), rig->err);
    struct gc_request request = {.prefix = "", .policy = &rig->policy};
    struct buf letters = {0};
    int rc = undelete_run(gc, &request, &options, note_outcome, &letters, &rig->err);
    gc_close(gc);
    temp_folder_remove(state);
    assert_string_equal(buf_text(&letters), want);
    buf_free(&letters);
    return rc;
}

static int trash(struct rig *rig) {
    rig->policy.trash_ms = DAY_MS;
    fake_clock_advance(&rig->time, SECOND_MS);
    return rig_run(rig);
}

static void trash_file(struct rig *rig, const char *key, const char *text) {
    rig_put(rig, key, text);
    rig_doom_key(rig, key, 0);
    assert_ok(trash(rig), rig->err);
    assert_false(rig_holds(rig, key, NULL));
}

static void overwrite(struct rig *rig, const char *ending, const char *text) {
    struct strings keys = rig_list(rig, TRASH, ending);
    assert_true(keys.count > 0);
    rig_put(rig, keys.items[0], text);
    strings_free(&keys);
}

static void files_come_back_and_leave_only_a_hold(void **state) {
    struct rig *rig = *state;
    const char *odd = "t/p=a%20b/\xff\n+ \xc3\xa9.json";
    rig->policy.delete_batch = 2;
    rig_doom(rig, 3, 0);
    trash_file(rig, odd, "");
    assert_int_equal(rig_audited(rig, "trashed"), 4);
    assert_int_equal(rig_count(rig, "t/", ".parquet") + rig_count(rig, "t/", ".json"), 0);
    assert_ok(undelete(rig, list_all, "llll"), rig->err);
    assert_int_equal(rig_count(rig, "t/_tarn/holds/", ""), 0);

    assert_ok(undelete(rig, last_pass, "rrrr"), rig->err);
    assert_true(rig_holds(rig, rig_key(2).text, rig_key(2).text) && rig_holds(rig, odd, ""));
    assert_int_equal(rig_count(rig, "t/_tarn/", ""), 1);
    assert_int_equal(rig_count(rig, "t/_tarn/holds/", "-hold"), 1);
    assert_ok(undelete(rig, last_pass, ""), rig->err);
}

static void every_object_in_the_trash_names_its_expiry_and_goes_for_good(void **state) {
    struct rig *rig = *state;
    trash_file(rig, "t/a", "a");
    struct strings keys = rig_list(rig, TRASH, "");
    assert_int_equal(keys.count, 3);
    for (size_t i = 0; i < keys.count; i++) {
        assert_true(own_parse(keys.items[i] + 2).expires_ms >= rig->time.now_ms + DAY_MS);
        assert_true(own_parse(keys.items[i] + 2).expires_ms < rig->time.now_ms + 2 * DAY_MS);
        rig_doom_key(rig, keys.items[i], 0);
    }
    strings_free(&keys);
    assert_ok(trash(rig), rig->err);
    assert_int_equal(rig_count(rig, "t/_tarn", ""), 0);
}

static void a_file_without_a_confirmed_copy_and_a_manifest_stays(void **state) {
    struct rig *rig = *state;
    const struct fault faults[] = {
        {.ops = FAULT_OP(STORE_COPY), .error = ERR_DENIED},
        {.ops = FAULT_OP(STORE_COPY), .error = ERR_TRANSIENT, .lose_reply = true},
        {.ops = FAULT_OP(STORE_LIST), .key_has = TRASH, .error = ERR_TRANSIENT},
        {.ops = FAULT_OP(STORE_PUT), .key_has = "manifest", .error = ERR_TRANSIENT},
    };
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        rig_doom(rig, 2, 0);
        fault_store_clear(rig->store);
        fault_store_add(rig->store, faults[i]);
        assert_int_equal(trash(rig), -1);
        assert_contains(rig->err.msg, "trash");
        assert_int_equal(rig->result.failed.count, 2);
        assert_int_equal(rig_count(rig, "t/", ""), 2);
    }
}

static void cut_a_copy(void *context, const struct store_request *request) {
    (void)request;
    overwrite(context, "-copy", "cut");
}

static void a_copy_of_the_wrong_size_does_not_count(void **state) {
    struct rig *rig = *state;
    rig_doom(rig, 2, 0);
    fault_store_add(rig->store, (struct fault){.ops = FAULT_OP(STORE_LIST),
                                               .key_has = TRASH,
                                               .times = 1,
                                               .before = cut_a_copy,
                                               .context = rig});
    assert_fails(trash(rig), rig->err, ERR_IO, "confirmed");
    assert_true(rig_holds(rig, rig_key(0).text, rig_key(0).text));

    overwrite(rig, "-copy", "cut");
    assert_fails(undelete(rig, last_pass, "f"), rig->err, ERR_IO, "another size");
    assert_false(rig_holds(rig, rig_key(1).text, NULL));
}

static void a_delete_that_may_have_happened_keeps_its_copy(void **state) {
    struct rig *rig = *state;
    rig_doom(rig, 2, 0);
    fault_store_add(rig->store, (struct fault){.ops = FAULT_OP(STORE_DELETE),
                                               .key_has = ".parquet",
                                               .error = ERR_TRANSIENT,
                                               .lose_reply = true});
    assert_int_equal(trash(rig), -1);
    assert_int_equal(rig->result.deleted.files, 0);
    assert_ok(undelete(rig, last_pass, "rr"), rig->err);
}

static void passes_are_chosen_by_age_or_version(void **state) {
    struct rig *rig = *state;
    rig_doom(rig, 3, 0);
    assert_ok(trash(rig), rig->err);
    trash_file(rig, "t/second", "2");
    int64_t second_ms = rig->time.now_ms;
    trash_file(rig, "t/third", "3");
    trash_file(rig, "t/fourth", "4");

    assert_ok(undelete(rig, last_pass, "r"), rig->err);
    assert_true(rig_holds(rig, "t/fourth", "4"));
    assert_ok(undelete(rig, (struct undelete_options){false, second_ms, GC_UNSET, 0}, "rr"),
              rig->err);
    assert_ok(undelete(rig, (struct undelete_options){false, GC_UNSET, 1, 0}, "r"), rig->err);
    assert_true(rig_holds(rig, rig_key(1).text, NULL));
    assert_ok(undelete(rig, list_all, "ll"), rig->err);
    assert_ok(undelete(rig, last_pass, "rr"), rig->err);
    assert_int_equal(rig_count(rig, TRASH, ""), 0);
}

static void a_pass_that_was_cut_short_belongs_to_the_next(void **state) {
    struct rig *rig = *state;
    trash_file(rig, "t/earlier", "");
    rig->policy.delete_batch = 1;
    rig_doom(rig, 2, 0);
    fault_store_add(
        rig->store,
        (struct fault){.ops = FAULT_OP(STORE_DELETE), .skip = 1, .times = 1, .error = ERR_DENIED});
    assert_int_equal(trash(rig), -1);
    rig_doom_key(rig, rig_key(1).text, 0);
    assert_ok(trash(rig), rig->err);
    assert_ok(undelete(rig, last_pass, "rrx"), rig->err);
    assert_false(rig_holds(rig, "t/earlier", NULL));
}

static void take_the_key(void *context, const struct store_request *request) {
    rig_put(context, request->key, "theirs");
}

static void an_object_is_never_overwritten_even_in_a_race(void **state) {
    struct rig *rig = *state;
    char *large = xcalloc(1, 5 * MIB + 1);
    memset(large, 'x', 5 * MIB);
    rig_put(rig, "t/file-large", large);
    rig_doom_key(rig, "t/file-large", 0);
    rig_put(rig, "t/file-small", "small");
    rig_doom_key(rig, "t/file-small", 0);
    rig_put(rig, "t/large", large);
    rig_doom_key(rig, "t/large", 0);
    trash_file(rig, "t/taken", "ours");
    rig_put(rig, "t/taken", "theirs");
    fault_store_add(rig->store, (struct fault){.ops = WRITES,
                                               .key_has = "t/file-",
                                               .before = take_the_key,
                                               .context = rig});

    assert_ok(undelete(rig, last_pass, "xxrx"), rig->err);
    assert_true(rig_holds(rig, "t/file-large", "theirs") &&
                rig_holds(rig, "t/file-small", "theirs"));
    assert_true(rig_holds(rig, "t/taken", "theirs") && rig_holds(rig, "t/large", large));
    assert_ok(undelete(rig, list_all, "lll"), rig->err);
    free(large);
}

static void nothing_is_restored_without_a_hold(void **state) {
    struct rig *rig = *state;
    trash_file(rig, "t/a", "a");
    fault_store_add(rig->store,
                    (struct fault){.ops = WRITES, .key_has = "holds/", .error = ERR_DENIED});
    assert_fails(undelete(rig, last_pass, ""), rig->err, ERR_DENIED, "hold");
    assert_false(rig_holds(rig, "t/a", NULL));
}

static void a_manifest_that_is_wrong_or_newer_restores_nothing(void **state) {
    struct rig *rig = *state;
    static const char *const paths[] = {"../out", "a/../../out", "%2E%2E/out",  "/out",
                                        "",       ".",           "_tarn/lease", "a%00b"};
    trash_file(rig, "t/a", "a");
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        char *text =
            xasprintf("{\"version\":1,\"deleted_ms\":1,\"expires_ms\":2,\"delete_markers\":false,"
                      "\"files\":[{\"path\":\"%s\",\"size\":1,\"etag\":\"e\",\"first_version\":0,"
                      "\"last_version\":0,\"copy\":0}]}",
                      paths[i]);
        overwrite(rig, "-manifest", text);
        free(text);
        assert_fails(undelete(rig, last_pass, ""), rig->err, ERR_CORRUPT, "no file of its table");
    }
    overwrite(rig, "-manifest", "{\"version\":2}");
    assert_fails(undelete(rig, last_pass, ""), rig->err, ERR_UNSUPPORTED, "newer release");
    rig_put(rig, TRASH "9/0.1.v2-manifest", "");
    assert_fails(undelete(rig, last_pass, ""), rig->err, ERR_UNSUPPORTED, "newer release");
    assert_int_equal(rig_count(rig, "", ""), 4);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        RIG_TEST(files_come_back_and_leave_only_a_hold),
        RIG_TEST(every_object_in_the_trash_names_its_expiry_and_goes_for_good),
        RIG_TEST(a_file_without_a_confirmed_copy_and_a_manifest_stays),
        RIG_TEST(a_copy_of_the_wrong_size_does_not_count),
        RIG_TEST(a_delete_that_may_have_happened_keeps_its_copy),
        RIG_TEST(passes_are_chosen_by_age_or_version),
        RIG_TEST(a_pass_that_was_cut_short_belongs_to_the_next),
        RIG_TEST(an_object_is_never_overwritten_even_in_a_race),
        RIG_TEST(nothing_is_restored_without_a_hold),
        RIG_TEST(a_manifest_that_is_wrong_or_newer_restores_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
