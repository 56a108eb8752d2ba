/* Any bytes as an Iceberg manifest list and as a manifest. No path that comes out is empty. */
#include "table/iceberg/manifest.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const struct buf content = {.data = (char *)data, .length = size};
    struct buf list = {0}, manifest = {0};
    struct err err;
    /* What a failure leaves is used too. */
    (void)manifest_list_digest(NULL, 0, &content, &list, &err);
    struct digest digest = digest_of(&list);
    for (struct list_entry entry; manifest_list_next(&digest, &entry);)
        if (!*entry.path || entry.files < 0)
            abort();
    (void)manifest_digest(NULL, 0, &content, &manifest, &err);
    digest = digest_of(&manifest);
    for (struct manifest_entry entry; manifest_next(&digest, &entry);)
        if (!*entry.path || entry.sequence < SEQUENCE_INHERITED)
            abort();
    buf_free(&list);
    buf_free(&manifest);
    return 0;
}
