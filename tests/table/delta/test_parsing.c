/* The parts of the Delta reader that do no I/O. */
#include "base/mem.h"
#include "table/delta/legible.h"
#include "table/delta/log.h"
#include "table/delta/names.h"
#include "table/delta/vector.h"
#include "tests/support/unit.h"

#define V7 "00000000000000000007"

static void log_names_are_matched_whole(void **state) {
    (void)state;
    static const struct {
        const char *name;
        struct delta_name want;
    } cases[] = {
        {V7 ".json", {FILE_COMMIT, 7, 0, 0, false}},
        {V7 ".crc", {FILE_CHECKSUM, 7, 0, 0, false}},
        {V7 ".checkpoint.parquet", {FILE_CHECKPOINT, 7, 1, 1, false}},
        {V7 ".checkpoint.0000000002.0000000003.parquet", {FILE_CHECKPOINT, 7, 2, 3, false}},
        {V7 ".checkpoint.80a083e8-7026.json", {FILE_CHECKPOINT, 7, 1, 1, true}},
        {V7 ".checkpoint.80a083e8-7026.parquet", {FILE_CHECKPOINT, 7, 1, 1, true}},
        {"00000000000000000003." V7 ".compacted.json", {FILE_COMPACTED, 7, 0, 0, false}},
        {"_sidecars/" V7 ".checkpoint.parquet", {FILE_SIDECAR, FORMAT_UNSET, 0, 0, false}},
        {".tmp/" V7 ".json.80a083e8", {FILE_DRAFT, 7, 0, 0, false}},
        {"." V7 ".json.80a083e8.tmp", {FILE_DRAFT, 7, 0, 0, false}},
        {V7 ".json#1", {FILE_DRAFT, 7, 0, 0, false}},
        {"_staged_commits/" V7 ".80a083e8.json", {FILE_DRAFT, 7, 0, 0, false}},
        {"_commit_80a083e8.json.tmp", {FILE_DRAFT, FORMAT_UNSET, 0, 0, false}},
        {.name = "7.json"},
        {.name = "0" V7 ".json"},
        {.name = V7 ".json/x"},
        {.name = "." V7 ".json.crc"},
        {.name = ".tmp/" V7 ".checkpoint.parquet"},
        {.name = ".tmp/." V7 ".json.80a083e8.crc"},
        {.name = "_autostats/" V7 ".json"},
        {.name = V7 ".checkpoint.json"},
        {.name = V7 ".checkpoint.x/y.json"},
        {.name = V7 ".checkpoint.1.2.parquet"},
        {.name = "_last_checkpoint"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct delta_name got = delta_parse_name(cases[i].name), want = cases[i].want;
        if (got.kind != want.kind ||
            (got.kind != FILE_OTHER && (got.version != want.version || got.part != want.part ||
                                        got.parts != want.parts || got.v2 != want.v2)))
            fail_msg("%s was misread", cases[i].name);
    }
}

static void a_table_is_marked_by_a_whole_component(void **state) {
    (void)state;
    const struct format *delta = format_named("delta");
    size_t root = 99;
    assert_true(delta->recognise("_delta_log/x", &root));
    assert_int_equal(root, 0);
    assert_true(delta->recognise("old_delta_log/t/_delta_log/_delta_log/x", &root));
    assert_int_equal(root, strlen("old_delta_log/t/"));
    assert_false(delta->recognise("t/_delta_log", &root));
    assert_false(delta->recognise("t/_delta_logs/x", &root));
}

static void intervals_parse_or_are_refused(void **state) {
    (void)state;
    static const struct {
        char *text;
        int64_t ms; /* -1: refused */
    } cases[] = {
        {NULL, 7 * DAY_MS},
        {"interval 1 week", 7 * DAY_MS},
        {" INTERVAL\t2 Days 3 hours ", 2 * DAY_MS + 3 * HOUR_MS},
        {"1 day -1 minute", DAY_MS - MINUTE_MS},
        {"+1.25 seconds", 1250},
        {"1500 microseconds 500 microsecond 1 millisecond", 3},
        {"0 hours", 0},
        {"", -1},
        {"interval", -1},
        {"7", -1},
        {"7days", -1},
        {"1 day 2", -1},
        {"1 month", -1},
        {"1 dayss", -1},
        {"1.5 days", -1},
        {"1. seconds", -1},
        {"1.x seconds", -1},
        {"-1 day", -1},
        {"99999999999 weeks", -1},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct err err;
        int64_t ms = -1;
        int rc = delta_settings_retention(
            &(struct delta_settings){.properties[PROPERTY_RETENTION] = cases[i].text}, &ms, &err);
        if (ms != cases[i].ms || (rc < 0) != (ms < 0))
            fail_msg("\"%s\" gave %lld ms", cases[i].text, (long long)ms);
    }
}

static void every_component_of_a_path_can_hide_it(void **state) {
    (void)state;
    static const struct {
        const char *path;
        bool hidden;
    } cases[] = {
        {"a_b/c.d", false},
        {"_2=x/a", false},
        {"p/_2=/a", false},
        {"_change_data/_2=x/a", false},
        {"_delta_index/a", false},
        {"metadata", false},
        {"p/metadata/a", false},
        {"metadata/a", true},
        {"_2/a", true},
        {"_22=x/a", true},
        {"_2=x/.a.crc", true},
        {"p/_SUCCESS", true},
        {"_change_data/_x/a", true},
        {".hoodie/a", true},
    };
    const struct delta_settings settings = {.partition_columns = {(char *[]){"p", "_2"}, 2}};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if ((delta_why_hidden(&settings, cases[i].path) != NULL) != cases[i].hidden)
            fail_msg("%s is %s", cases[i].path, cases[i].hidden ? "visible" : "hidden");
}

static void a_vector_names_its_file(void **state) {
    (void)state;
    static const struct {
        const char *storage, *text, *path; /* no path: refused */
    } cases[] = {
        {"u", "ab^-aqEH.-t@S}K{vb[*k^",
         "./ab/deletion_vector_d2c639aa-8816-431a-aaf6-d3fe2512ff61.bin"},
        {"u", "00000000000000000001", "deletion_vector_00000000-0000-0000-0000-000000000001.bin"},
        {"p", "s3://b/v%20.bin", "s3://b/v%20.bin"},
        {"i", "anything", ""},
        {"u", "0000000000000000000", NULL},
        {"u", "0000000000000000000~", NULL},
        {"u", "#####000000000000000", NULL},
        {"p", "", NULL},
        {"r", "v.bin", NULL},
    };
    struct buf path = {0};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct delta_vector vector = {cases[i].storage, cases[i].text, 1};
        struct err err;
        bool encoded = false;
        assert_int_equal(delta_vector_path(&vector, &path, &encoded, &err), cases[i].path ? 0 : -1);
        if (cases[i].path) {
            assert_string_equal(buf_text(&path), cases[i].path);
            assert_int_equal(encoded, *cases[i].storage == 'p');
        }
    }
    buf_free(&path);
}

static int describe(void *context, const struct delta_action *action, struct err *err) {
    (void)err;
    buf_printf(context, "%s(%s", delta_action_names[action->kind],
               action->path ? action->path : "");
    delta_vector_id(&action->vector, context);
    for (size_t i = 0; i < action->names.count; i++)
        buf_printf(context, "%s,", action->names.items[i]);
    const char *retention = action->properties[PROPERTY_RETENTION];
    buf_printf(context, "%s) ", retention ? retention : "");
    return 0;
}

static int parse_in_pieces(const char *text, size_t piece, struct buf *seen, struct err *err) {
    struct delta_lines lines = {.sink = {describe, seen}};
    int rc = 0;
    for (size_t at = 0, length = strlen(text); at < length && rc == 0; at += piece)
        rc = delta_lines_feed(&lines, text + at, length - at < piece ? length - at : piece, err);
    if (rc == 0)
        rc = delta_lines_end(&lines, err);
    delta_lines_free(&lines);
    return rc;
}

static void lines_parse_however_they_are_cut_into_pieces(void **state) {
    (void)state;
    static const char TEXT[] =
        "{\"add\":{\"stats\":\"{\\\"path\\\":1}\",\"path\":\"a\",\"deletionVector\":"
        "{\"offset\":4,\"pathOrInlineDv\":\"xyz\",\"storageType\":\"i\"}}}\r\n\n"
        "{\r\n  \"txn\": {\r\n\r\n    \"appId\": \"}\\\\\", \"a\": [{}, {\"\\\"{\": 1}]\n}\n} {}\r"
        "{\"metaData\":{\"partitionColumns\":[\"p\",\"q\"],\"configuration\":"
        "{\"delta.deletedFileRetentionDuration\":\"1 day\",\"other\":7}}}\n"
        "{\"add\":null,\"remove\":{\"path\":\"b\"}}";
    for (size_t piece = 1; piece < sizeof TEXT; piece++) {
        struct buf seen = {0};
        struct err err;
        assert_ok(parse_in_pieces(TEXT, piece, &seen, &err), err);
        assert_string_equal(buf_text(&seen), "add(aixyz@4) txn() metaData(p,q,1 day) remove(b) ");
        buf_free(&seen);
    }
}

static void a_line_in_doubt_is_corrupt(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"{}\n", "it is empty"},
        {"[]", "where an object must"},
        {"{\"txn\":{}}\n{\"add\":{\"path\":\"a\"}", "line 2: it is cut short"},
        {"{\n\"txn\":{}\n}\n\n{\n\"add\":{\"path\":\"a\"}\n", "line 5: it is cut short"},
        {"{\"add\":{\"path\":\"a\"}\n{\"txn\":{}}\n", "line 1: it is not valid JSON"},
        {"{\"add\":{\"path\":\"a\n{\"txn\":{}}\n", "line 1: it is not valid JSON"},
        {"{\"add\":{\"tags\":\n{\"txn\":{}}\n", "line 1: it is cut short"},
        {"{\"txn\":{}},\n{\"txn\":{}}", "where an object must"},
        {"{\"txn\":{}}}", "where an object must"},
        {"{\"add\":\"a\"}", "where an object must"},
        {"{\"add\":{\"size\":1}}", "has no path"},
        {"{\"cdc\":{\"path\":7}}", "must be text"},
        {"{\"add\":{\"path\":\"a\",\"path\":\"b\"}}", "comes twice"},
        {"{\"add\":{\"path\":\"a\\u0000b\"}}", "holds a NUL"},
        {"{\"add\":{\"path\":\"a\",\"deletionVector\":{\"pathOrInlineDv\":\"v\"}}}", "incomplete"},
        {"{\"remove\":{\"path\":\"a\",\"deletionTimestamp\":\"1\"}}", "must be an integer"},
        {"{\"protocol\":{\"minReaderVersion\":1}}", "lacks a version"},
        {"{\"protocol\":{\"writerFeatures\":\"liquid\"}}", "where a list must"},
    };
    struct buf seen = {0};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct err err;
        assert_fails(parse_in_pieces(cases[i][0], 1000, &seen, &err), err, ERR_CORRUPT,
                     cases[i][1]);
    }
    buf_free(&seen);
}

static void limits_end_a_line_a_path_and_a_list(void **state) {
    (void)state;
    struct buf text = {0}, seen = {0};
    struct err err;
    buf_printf(&text, "{\"add\":{\"path\":\"%*s\"}}", DELTA_MAX_TEXT + 1, "");
    assert_fails(parse_in_pieces(text.data, 1000, &seen, &err), err, ERR_UNSUPPORTED, "limits");
    buf_truncate(&text, 0);
    buf_add_text(&text, "{\"metaData\":{\"partitionColumns\":[\"p\"");
    for (int i = 0; i < DELTA_MAX_NAMES; i++)
        buf_add_text(&text, ",\"p\"");
    buf_add_text(&text, "]}}");
    assert_fails(parse_in_pieces(text.data, 1000, &seen, &err), err, ERR_UNSUPPORTED, "limits");
    buf_truncate(&text, strlen("{"));
    memset(buf_extend(&text, DELTA_MAX_LINE), ' ', DELTA_MAX_LINE);
    assert_fails(parse_in_pieces(text.data, SIZE_MAX, &seen, &err), err, ERR_UNSUPPORTED,
                 "longer than 64 MiB");
    assert_int_equal(seen.length, 0);
    buf_free(&text);
}

static void note_find(void *finds, const char *uri) {
    if (!strings_contain(finds, uri))
        strings_add(finds, uri);
}

static void paths_are_made_out_in_damage_however_it_is_cut_into_pieces(void **state) {
    (void)state;
    static const char TEXT[] =
        "{\"add\":{\"path\":\"cut\n\0\0\"path\" :\n \"a\\u0020b\",\"stats\":\"{\\\"path\\\":1}\"\n"
        "\"pa#h\":\"/t/c.parquet\",\"pathOrInlineDv\":\"00000000000000000001\",\"path\":\"d\"";
    static const char *const WANTED[] = {"a b", "/t/c.parquet", "00000000000000000001",
                                         "deletion_vector_00000000-0000-0000-0000-000000000001.bin",
                                         "d"};
    for (size_t piece = 1, length = sizeof TEXT - 1; piece <= length; piece++) {
        struct strings finds = {0};
        struct buf rest = {0};
        for (size_t at = 0; at < length; at += piece)
            delta_legible_json(&rest, TEXT + at, length - at < piece ? length - at : piece,
                               (struct delta_finds){note_find, &finds});
        assert_int_equal(finds.count, COUNT_OF(WANTED));
        for (size_t i = 0; i < COUNT_OF(WANTED); i++)
            assert_string_equal(finds.items[i], WANTED[i]);
        strings_free(&finds);
        buf_free(&rest);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(log_names_are_matched_whole),
        cmocka_unit_test(a_table_is_marked_by_a_whole_component),
        cmocka_unit_test(intervals_parse_or_are_refused),
        cmocka_unit_test(every_component_of_a_path_can_hide_it),
        cmocka_unit_test(a_vector_names_its_file),
        cmocka_unit_test(lines_parse_however_they_are_cut_into_pieces),
        cmocka_unit_test(a_line_in_doubt_is_corrupt),
        cmocka_unit_test(limits_end_a_line_a_path_and_a_list),
        cmocka_unit_test(paths_are_made_out_in_damage_however_it_is_cut_into_pieces),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
