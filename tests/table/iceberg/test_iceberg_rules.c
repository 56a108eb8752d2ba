#include "base/mem.h"
#include "base/text.h"
#include "table/iceberg/expiry.h"
#include "table/iceberg/names.h"
#include "tests/support/unit.h"

static void metadata_names_give_their_scheme_and_number(void **state) {
    (void)state;
    static const struct {
        const char *name;
        enum iceberg_naming naming;
        int64_t number;
    } cases[] = {
        {"v10.metadata.json", NAMING_PATH, 10},
        {"v2.gz.metadata.json", NAMING_PATH, 2},
        {"v2.metadata.json.gz", NAMING_PATH, 2},
        {"00007-9f0e.metadata.json", NAMING_CATALOG, 7},
        {"123456-9f0e.gz.metadata.json", NAMING_CATALOG, 123456},
        {"9f0e-11.metadata.json", NAMING_OTHER, -1},
        {"v2-copy.metadata.json", NAMING_OTHER, -1},
        {"v.metadata.json", NAMING_OTHER, -1},
        {"v99999999999999999999.metadata.json", NAMING_OTHER, -1},
        {".v2.metadata.json", NAMING_NONE, -1},
        {"v2.metadata.json.crc", NAMING_NONE, -1},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        int64_t number;
        if (iceberg_naming_of(cases[i].name, &number) != cases[i].naming ||
            number != cases[i].number)
            fail_msg("%s is misread", cases[i].name);
    }
}

static void paths_match_their_location_literally(void **state) {
    (void)state;
    static const struct {
        const char *location, *uri, *want;
    } cases[] = {
        {"s3://b/t", "S3A://b/t/p=x%2Fy", "p=x%2Fy"},
        {"s3n://b/t/", "s3://b/t//x", "/x"},
        {"s3://b", "s3://b/x", "x"},
        {"file:/t", "file:///t/x", "x"},
        {"hdfs://host:1/t", "/t/x", "x"},
        {"/t", "hdfs://host:1/t/x", "x"},
        {"./t", "file://t/x", "x"},
        {"s3://b/t", "s3://b/t2/x", NULL},
        {"s3://b/t", "s3://b2/t/x", NULL},
        {"s3://b/t", "gs://b/t/x", NULL},
        {"s3://b/t", "s3://b/t", NULL},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (!text_equal(iceberg_path_below(cases[i].location, cases[i].uri), cases[i].want))
            fail_msg("%s below %s is misread", cases[i].uri, cases[i].location);
}

/* Snapshot N was made at time 10 * N. 1 to 4 are main's history; 5 and 6 fork from 1; 7 is alone.
 */
static struct document history_with(const char *fields) {
    static const int parents[] = {-1, 1, 2, 3, 1, 5, -1};
    struct buf text = {0};
    buf_printf(&text, "{%s,'current-snapshot-id':4,'snapshots':[", fields);
    for (int id = 1; id <= (int)COUNT_OF(parents); id++)
        buf_printf(&text,
                   "%s{'snapshot-id':%d,'parent-snapshot-id':%d,'timestamp-ms':%d,'manifests':[]}",
                   id > 1 ? "," : "", id, parents[id - 1], 10 * id);
    buf_add_text(&text, "]}");
    for (char *c = text.data; *c; c++)
        *c = *c == '\'' ? '"' : *c;
    struct document document;
    struct err err;
    assert_ok(document_parse(text.data, text.length, &document, &err), err);
    buf_free(&text);
    return document;
}

static void an_expiry_keeps_what_refs_and_ages_ask_for(void **state) {
    (void)state;
    static const struct {
        const char *fields;
        int64_t cutoff;
        const char *kept;
    } cases[] = {
        {"'refs':{}", 100, "4"},
        {"'refs':{}", 30, "34567"},
        {"'properties':{'history.expire.min-snapshots-to-keep':'3'}", 100, "234"},
        {"'refs':{'t':{'snapshot-id':2,'type':'tag'}}", 100, "24"},
        {"'refs':{'t':{'snapshot-id':2,'type':'tag','max-ref-age-ms':79}}", 100, "4"},
        {"'refs':{'main':{'snapshot-id':4},'b':{'snapshot-id':6}},"
         "'properties':{'history.expire.max-ref-age-ms':'1'}",
         100, "4"},
        {"'refs':{'b':{'snapshot-id':6,'min-snapshots-to-keep':3}}", 100, "1456"},
        {"'refs':{'b':{'snapshot-id':6,'max-snapshot-age-ms':1}}", 30, "3467"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct document document = history_with(cases[i].fields);
        struct expiry expiry = expiry_plan(
            &document, (struct expiry_terms){.now_ms = 100, .retain_ms = 100 - cases[i].cutoff});
        for (int id = 1; id <= 7; id++)
            if (expiry_keeps(&expiry, id) != (strchr(cases[i].kept, '0' + id) != NULL))
                fail_msg("%s: wrong about snapshot %d", cases[i].fields, id);
        expiry_free(&expiry);
        document_free(&document);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(metadata_names_give_their_scheme_and_number),
        cmocka_unit_test(paths_match_their_location_literally),
        cmocka_unit_test(an_expiry_keeps_what_refs_and_ages_ask_for),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
