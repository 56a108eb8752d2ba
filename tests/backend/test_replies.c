#include "backend/http/xml.h"
#include "backend/s3/replies.h"
#include "base/mem.h"
#include "tests/support/unit.h"

#define BODY(text) (&(struct buf){.data = (char *)(text), .length = strlen(text)})
#define TIME "<LastModified>1970-01-02T00:00:00.250Z</LastModified>"
#define OBJECT(key)                                                                                \
    "<Contents><Key>" key "</Key>" TIME "<ETag>\"e\"</ETag><Size>5</Size></Contents>"
#define PAGE(content) "<ListBucketResult>" content "</ListBucketResult>"
#define LAST "<IsTruncated>false</IsTruncated>"
#define MORE "<IsTruncated>true</IsTruncated>"

static void keys_are_decoded_once_and_only_if_the_reply_says_so(void **state) {
    (void)state;
    struct listing page = {0};
    struct err err;
    const char *encoded = "\n  <?xml version='1.0'?>" PAGE(
        OBJECT("t/z") OBJECT("t/a+b%2B%2520") OBJECT("t/nul%00") MORE
        "<CommonPrefixes><Prefix>t/%C3%A9/</Prefix></CommonPrefixes><Prefix>t/</Prefix>"
        "<NextContinuationToken>a+%2F</NextContinuationToken><EncodingType>url</EncodingType>");
    assert_ok(s3_read_listing(BODY(encoded), "t/", &page, &err), err);
    assert_true(page.count == 2 && page.folders.count == 1 && page.skipped.count == 1);
    assert_string_equal(page.objects[0].key, "t/a b+%20");
    assert_string_equal(page.objects[0].etag, "e");
    assert_true(page.objects[0].size == 5 && page.objects[0].mtime_ms == 86400250);
    assert_string_equal(page.folders.items[0], "t/\xc3\xa9/");
    assert_string_equal(page.next, "a+%2F");
    assert_false(page.seekable);
    listing_free(&page);

    assert_ok(s3_read_listing(BODY(PAGE(OBJECT("t/a+%20&amp;") LAST)), "t/", &page, &err), err);
    assert_string_equal(page.objects[0].key, "t/a+%20&");
    assert_true(page.seekable && !page.next);
    listing_free(&page);
}

static void a_page_that_is_not_whole_fails(void **state) {
    (void)state;
    static const char *const bodies[] = {
        "",
        "<ListBucketResult>" LAST OBJECT("t/a"),
        "<Error><Code>InternalError</Code></Error>",
        "<ListAllMyBucketsResult>" LAST "</ListAllMyBucketsResult>",
        "<!DOCTYPE x [<!ENTITY a 'b'>]>" PAGE(LAST),
        PAGE(OBJECT("t/a")),
        PAGE(MORE OBJECT("t/a")),
        PAGE(MORE "<NextMarker>t/a</NextMarker>"),
        PAGE(LAST OBJECT("u/a")),
        PAGE(LAST "<Contents><Key>t/a</Key><Size>5</Size></Contents>"),
        PAGE(LAST "<Contents><Key>t/a</Key>" TIME "<Size>-1</Size></Contents>"),
    };
    for (size_t i = 0; i < COUNT_OF(bodies); i++) {
        struct listing page = {0};
        struct err err;
        if (s3_read_listing(BODY(bodies[i]), "t/", &page, &err) == 0 || err.code != ERR_TRANSIENT)
            fail_msg("taken: %s", bodies[i]);
        listing_free(&page);
    }
}

static void a_key_is_deleted_only_if_the_reply_says_so(void **state) {
    (void)state;
    struct store_deletion items[] = {{.key = "gone"},
                                     {.key = "unmentioned"},
                                     {.key = "both"},
                                     {"v", .version_id = "1"},
                                     {"v", .version_id = "2"}};
    static const enum err_code want[] = {ERR_NONE, ERR_TRANSIENT, ERR_DENIED, ERR_NONE,
                                         ERR_THROTTLED};
    struct store_deletion *pointers[COUNT_OF(items)];
    for (size_t i = 0; i < COUNT_OF(items); i++)
        pointers[i] = &items[i];
    const char *body = "<DeleteResult><Deleted><Key>gone</Key></Deleted>"
                       "<Error><Key>both</Key><Code>AccessDenied</Code></Error>"
                       "<Deleted><Key>both</Key></Deleted><Deleted><Key>stranger</Key></Deleted>"
                       "<Error><Key>v</Key><VersionId>2</VersionId><Code>SlowDown</Code></Error>"
                       "<Deleted><Key>v</Key><VersionId>1</VersionId></Deleted></DeleteResult>";
    struct err err;
    assert_ok(s3_read_deletions(BODY(body), pointers, COUNT_OF(items), &err), err);
    for (size_t i = 0; i < COUNT_OF(items); i++)
        assert_int_equal(items[i].result, want[i]);
    assert_contains(items[2].reason, "AccessDenied");
}

static void content_ranges(void **state) {
    (void)state;
    struct content_range range;
    assert_true(http_read_content_range("bytes 5-6000000000/7000000000", &range));
    assert_true(range.first == 5 && range.last == 6000000000 && range.size == 7000000000);
    static const char *const bad[] = {NULL,           "bytes */10",    "bytes 0-9/*",
                                      "bytes 5-4/10", "bytes 0-10/10", "bytes -1-4/9",
                                      "items 0-1/10", "bytes 0-1/9x"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(http_read_content_range(bad[i], &range));
}

static void a_key_stays_text_in_xml(void **state) {
    (void)state;
    const char *key = "</Key><Key>other&amp;\r\n ]]>";
    struct buf document = {0};
    buf_add_text(&document, "<Object>");
    xml_add_element(&document, "Key", key);
    buf_add_text(&document, "</Object>");
    char *back = xml_find(&document, "", "Key");
    assert_string_equal(back, key);
    free(back);
    buf_free(&document);
    assert_true(xml_can_hold(key) && !xml_can_hold("\x01") && !xml_can_hold("\xff"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(keys_are_decoded_once_and_only_if_the_reply_says_so),
        cmocka_unit_test(a_page_that_is_not_whole_fails),
        cmocka_unit_test(a_key_is_deleted_only_if_the_reply_says_so),
        cmocka_unit_test(content_ranges),
        cmocka_unit_test(a_key_stays_text_in_xml),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
