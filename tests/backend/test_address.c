/* The addresses of AWS itself, which no other test may use. Nothing is sent. */
#include "backend/s3/address.h"
#include "base/mem.h"
#include "tests/support/unit.h"

static void the_host_depends_on_the_region_and_the_name(void **state) {
    (void)state;
    static const struct {
        const char *bucket, *region, *addressing, *key, *want;
    } cases[] = {
        {"lake", "eu-west-1", NULL, "p=a b/+",
         "https://lake.s3.eu-west-1.amazonaws.com/p%3Da%20b/%2B"},
        {"lake", "cn-north-1", NULL, NULL, "https://lake.s3.cn-north-1.amazonaws.com.cn/"},
        {"lake", "us-east-1", "path", "k", "https://s3.us-east-1.amazonaws.com/lake/k"},
        {"my.lake", "us-east-1", NULL, NULL, "https://s3.us-east-1.amazonaws.com/my.lake"},
        {"Old_Lake", "us-east-1", NULL, "k", "https://s3.us-east-1.amazonaws.com/Old_Lake/k"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct source_options options = {.addressing = cases[i].addressing};
        struct aws_config config = {.options = &options, .profile = "default"};
        struct s3_address address;
        struct s3_target target = {0};
        struct err err;
        assert_ok(s3_address_init(&address, cases[i].bucket, &config, &err), err);
        s3_target_set(&target, &address, cases[i].region, cases[i].key);
        assert_string_equal(target.url.data, cases[i].want);
        buf_free(&target.url);
        s3_address_free(&address);
    }
}

int main(void) {
    /* NOLINTBEGIN(concurrency-mt-unsafe): there is one thread */
    unsetenv("AWS_ENDPOINT_URL");
    unsetenv("AWS_ENDPOINT_URL_S3");
    /* NOLINTEND(concurrency-mt-unsafe) */
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_host_depends_on_the_region_and_the_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
