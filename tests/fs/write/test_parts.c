#include "backend/s3/s3.h"
#include "tests/support/unit.h"

#include "fs/write/stream.h"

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
        cmocka_unit_test(parts_cover_the_largest_object_within_the_limits_of_s3),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
