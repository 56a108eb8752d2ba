#include "tests/support/memory_parquet.h"

#include <string.h>

static int copy_ranges(void *context, const struct parquet_range *ranges, size_t count,
                       struct err *err) {
    (void)err;
    for (size_t i = 0; i < count; i++)
        memcpy(ranges[i].bytes, (const char *)context + ranges[i].offset, ranges[i].length);
    return 0;
}

struct parquet_input memory_parquet(const void *bytes, size_t size) {
    return (struct parquet_input){size, copy_ranges, (void *)bytes};
}
