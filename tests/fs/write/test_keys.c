#include "backend/s3/s3.h"
#include "tests/support/unit.h"

#include "base/mem.h"
#include "fs/write/stream.h"
#include "table/role.h"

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

static void parts_cover_the_largest_object_within_the_limits_of_s3(void **state) {
    (void)state;
    uint64_t end = 0;
    for (size_t i = 0; i < S3_CAPS.most_parts; i++) {
        struct range part = stream_part_range(&S3_CAPS, i);
        assert_int_equal(part.start, end);
        assert_in_range(part.end - part.start, 5 * MIB, 5 * GIB);
        end = part.end;
    }
    assert_true(end >= STAGED_MAX_SIZE);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_name_says_how_it_is_written),
        cmocka_unit_test(only_a_number_at_the_end_marks_a_draft),
        cmocka_unit_test(parts_cover_the_largest_object_within_the_limits_of_s3),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
