/* An entry of the staging journal that is accepted is exactly one that Tarn would write. */
#include "fs/write/entry.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct buf text = {0};
    struct buf again = {0};
    const char *identity;
    struct leftover leftover;
    struct err err;
    buf_add(&text, data, size);
    if (entry_decode(&text, &identity, &leftover, &err) == 0) {
        entry_encode(identity, &leftover, &again);
        if (again.length != size || memcmp(again.data, data, size) != 0)
            abort();
    }
    buf_free(&text);
    buf_free(&again);
    return 0;
}
