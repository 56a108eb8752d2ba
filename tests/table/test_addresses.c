#include "table/address.h"

#include "base/mem.h"
#include "tests/support/unit.h"

static void a_path_leads_to_its_key(void **state) {
    (void)state;
    enum { DELTA = RESOLVE_DECODE | RESOLVE_NORMALISE | RESOLVE_RELATIVE };
    static const struct {
        const char *uri;
        unsigned flags;
        const char *name;
    } cases[] = {
        {"p=a+b%20%253A/f", DELTA, "lake/t/p=a+b %3A/f"},
        {"s3://b/lake/t/p=x%2Fy/f", 0, "lake/t/p=x%2Fy/f"},
        {"t=12:00/f", DELTA, "lake/t/t=12:00/f"},
        {"./a//b/../f", DELTA, "lake/t/a/f"},
        {"../u/f", DELTA, "lake/u/f"},
        {"../../../../f", DELTA, "f"},
        {"S3A://b/lake/t/f", DELTA, "lake/t/f"},
        {"s3n://b/other/f", DELTA, "other/f"},
        {"s3://b2/lake/t/f", DELTA, ADDRESS_MARK "s3://b2/lake/t/f"},
        {"/lake/t/f", DELTA, "lake/t/f"},
        {"/mnt/lake/t/f", 0, "lake/t/f"},
        {"file:/mnt/lake/t/f", 0, "lake/t/f"},
        {"file://localhost/mnt/lake/u/f", 0, "lake/u/f"},
        {"file:///mnt/lake2/t/f", 0, ADDRESS_MARK "file:///mnt/lake2/t/f"},
        {"s3a://b/old/f", 0, "lake/t/f"},
        {"s3://b/older/f", 0, "older/f"},
        {"hdfs://host:9000/w/t/f", 0, "lake/t/f"},
        {"./data/rel/f", 0, "lake/t/f"},
        {"data/f", 0, ADDRESS_MARK "data/f"},
    };
    struct address_aliases aliases = {.mountpoint = "/mnt/lake", .location_prefix = "lake/t/"};
    strings_add(&aliases.locations, "s3://b/old/");
    strings_add(&aliases.locations, "hdfs://host:9000/w/t");
    strings_add(&aliases.locations, "data/rel");
    struct address_book book;
    address_book_init(&book, "s3://b", "lake/", "lake/t/", &aliases);
    struct buf name = {0};
    struct err err;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_ok(address_resolve(&book, cases[i].uri, cases[i].flags, &name, &err), err);
        assert_string_equal(buf_text(&name), cases[i].name);
    }
    assert_fails(address_resolve(&book, "a%zz", DELTA, &name, &err), err, ERR_CORRUPT, "escape");
    assert_fails(address_resolve(&book, "", DELTA, &name, &err), err, ERR_CORRUPT, "empty");
    address_book_free(&book);

    /* The table that was copied keeps its own address. */
    address_book_init(&book, "s3://b", "", "old/", &aliases);
    address_place(&book, "s3://b/old/f", &name);
    assert_string_equal(buf_text(&name), "old/f");
    address_book_free(&book);
    buf_free(&name);
    strings_free(&aliases.locations);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_path_leads_to_its_key),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
