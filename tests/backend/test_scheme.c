#include "backend/scheme.h"
#include "base/mem.h"
#include "tests/support/unit.h"

static void a_folder_has_one_address(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"s3://b/p", "s3://b/p/"},   {"S3A://b/P/", "s3://b/P/"}, {"s3n://b", "s3://b/"},
        {"/srv", "file:///srv/"},    {"/", "file:///"},           {"FILE:///a", "file:///a/"},
        {"s3x://b/p", "s3x://b/p/"}, {"s3a:/b", "s3a:/b/"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *address = uri_of_folder(cases[i][0]);
        assert_string_equal(address, cases[i][1]);
        free(address);
    }
}

static void a_url_of_another_host_names_no_local_path(void **state) {
    (void)state;
    const char *rest;
    assert_null(scheme_of("file://host/a", &rest));
    assert_null(uri_local_path("file://host/a"));
    assert_true(scheme_of("file:///a", &rest)->local);
    assert_string_equal(rest, "/a");
    assert_string_equal(uri_or_path("file:///a"), "/a");
    assert_string_equal(uri_or_path("s3://b/a"), "s3://b/a");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_folder_has_one_address),
        cmocka_unit_test(a_url_of_another_host_names_no_local_path),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
