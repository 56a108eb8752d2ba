#include "table/role.h"

#include "base/mem.h"
#include "table/format.h"
#include "tests/support/unit.h"

#define COMMIT "00000000000000000012.json"
#define UUID "0a1b2c3d-0000-4000-8000-00000000abcd"

static void a_name_says_how_it_is_written(void **state) {
    (void)state;
    static const struct {
        const char *key;
        bool commit, local;
        const char *table;
    } cases[] = {
        {"t/_delta_log/" COMMIT, true, false, "t/"},
        {"_delta_log/" COMMIT, true, false, ""},
        {"t/_delta_log/x/_delta_log/" COMMIT, true, false, "t/_delta_log/x/"},
        {"t/my_delta_log/" COMMIT, false, false, "t/my_delta_log/"},
        {"t/_delta_log/_staged_commits/" COMMIT, false, false, "t/"},
        {"t/_delta_log/12.json", false, false, "t/"},
        {"t/_delta_log/0" COMMIT, false, false, "t/"},
        {"t/_delta_log/" COMMIT ".crc", false, false, "t/"},
        {"t/_delta_log/" COMMIT "#1", false, true, "t/"},
        {"t/_delta_log/_last_checkpoint#12", false, true, "t/"},
        {"t/_delta_log/_sidecars/a.parquet#1", false, true, "t/"},
        {"t/_delta_log/." COMMIT "." UUID ".tmp", false, true, "t/"},
        {"t/_delta_log/" COMMIT "." UUID ".tmp", false, false, "t/"},
        {"t/_delta_log/.notes.tmp", false, false, "t/"},
        {"t/_delta_log/a#", false, false, "t/"},
        {"t/_delta_log/a#1x", false, false, "t/"},
        {"t/_delta_log/#1", false, false, "t/"},
        {"t/p=1/a.parquet#1", false, false, "t/p=1/"},
        {"t/.a." UUID ".tmp", false, false, "t/"},
        {"t/metadata/v3.metadata.json", true, false, "t/"},
        {"t/metadata/v3.gz.metadata.json", true, false, "t/"},
        {"t/metadata/v.metadata.json", false, false, "t/metadata/"},
        {"t/metadata/00003-" UUID ".metadata.json", false, false, "t/metadata/"},
        {"t/old_metadata/v3.metadata.json", false, false, "t/old_metadata/"},
        {"v3.metadata.json", false, false, ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *key = cases[i].key;
        if (key_is_commit(key) != cases[i].commit || key_is_draft(key) != cases[i].local ||
            key_table_length(key) != strlen(cases[i].table))
            fail_msg("%s: commit %d, local %d, table %zu", key, key_is_commit(key),
                     key_is_draft(key), key_table_length(key));
    }
}

static void only_a_number_at_the_end_marks_a_draft(void **state) {
    (void)state;
    assert_int_equal(key_final_length("a/b.parquet#12"), strlen("a/b.parquet"));
    assert_int_equal(key_final_length("a#1/b"), strlen("a#1/b"));
    assert_int_equal(key_final_length("a#1#2"), strlen("a#1"));
}

static void a_key_has_one_role_and_may_publish_others(void **state) {
    (void)state;
    static const struct {
        const char *key;
        enum key_role role;
        const char *publishes_under;
    } cases[] = {
        {"t/_delta_log/" COMMIT, KEY_COMMIT, "t/"},
        {"t/_delta_log/_last_checkpoint", KEY_POINTER, "t/_delta_log/"},
        {"t/_delta_log/_sidecars/a.parquet", KEY_LOG, NULL},
        {"t/metadata/00003-" UUID ".metadata.json", KEY_VERSION, "t/"},
        {"t/metadata/v3.metadata.json.gz", KEY_VERSION, "t/"},
        {"t/metadata/version-hint.text", KEY_POINTER, NULL},
        {"t/metadata/", KEY_LOG, NULL},
        {"t/metadata/below/a.json", KEY_OTHER, NULL},
        {"t/meta/1_2.meta", KEY_VERSION, "t/"},
        {"t/log/1_2.meta", KEY_LOG, NULL},
        {"t/p=1/a.parquet", KEY_DATA, NULL},
        {"t/deletion_vector_" UUID ".bin", KEY_DATA, NULL},
        {"model.bin", KEY_OTHER, NULL},
        {"out/_SUCCESS", KEY_JOB_MARKER, "out/"},
        {"out/_spark_metadata/7", KEY_JOB_MARKER, "out/"},
        {"out/_spark_metadata/", KEY_OTHER, NULL},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct key_info info = key_info(cases[i].key);
        const char *under = cases[i].publishes_under;
        if (info.role != cases[i].role || info.publishes != (under != NULL) ||
            (under && info.root_length != strlen(under)))
            fail_msg("%s: role %d, publishes %d, root %zu", cases[i].key, info.role, info.publishes,
                     info.root_length);
    }
}

/* The mount finds a table's log by these names alone. */
static void the_markers_of_a_format_with_a_reader_are_folders_in_the_root(void **state) {
    (void)state;
    for (size_t i = 0; i < format_count; i++)
        for (const char *const *marker = formats[i]->markers; formats[i]->read && *marker;
             marker++) {
            assert_ptr_equal(strchr(*marker, '/'), *marker + strlen(*marker) - 1);
            assert_ptr_equal(key_info(*marker).format, formats[i]);
        }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_name_says_how_it_is_written),
        cmocka_unit_test(only_a_number_at_the_end_marks_a_draft),
        cmocka_unit_test(a_key_has_one_role_and_may_publish_others),
        cmocka_unit_test(the_markers_of_a_format_with_a_reader_are_folders_in_the_root),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
