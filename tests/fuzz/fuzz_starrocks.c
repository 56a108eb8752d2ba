/* Any bytes as each kind of StarRocks metadata or log. No name that comes out leaves data/. */
#include "base/mem.h"
#include "table/starrocks/decode.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_names(struct digest names) {
    while (digest_more(&names)) {
        const char *name = digest_text(&names);
        if (!*name || strchr(name, '/'))
            abort();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const enum lake_kind kinds[] = {LAKE_TABLET, LAKE_BUNDLE, LAKE_LOG, LAKE_COMBINED_LOG,
                                           LAKE_VERSION_LOG};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        struct lake_name name = {kinds[i], LAKE_NO_ID, 2, LAKE_NO_ID, 0};
        struct buf out = {0};
        struct err err;
        if (lake_decode(&name, (struct lake_bytes){data, size}, &out, &err) == 0) {
            struct digest digest = digest_of(&out);
            for (struct lake_record record; lake_next_record(&digest, &record);) {
                check_names(record.needed);
                check_names(record.garbage);
            }
        }
        buf_free(&out);
    }
    return 0;
}
