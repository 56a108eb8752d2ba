/* A manifest comes from the bucket. Whatever it holds, it names nothing outside its table. */
#include "base/text.h"
#include "gc/model/trash_manifest.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct manifest manifest;
    struct err err;
    if (trash_manifest_decode(&manifest, "t/", (const char *)data, size, &err) < 0)
        return 0;
    char *text = trash_manifest_encode(&manifest, "t/");
    struct manifest again;
    if (trash_manifest_decode(&again, "t/", text, strlen(text), &err) < 0 ||
        again.count != manifest.count)
        abort();
    for (size_t i = 0; i < manifest.count; i++) {
        const char *key = manifest.files[i].object.key;
        if (!text_starts_with(key, "t/") || strstr(key, "/../") || text_ends_with(key, "/..") ||
            !text_equal(key, again.files[i].object.key))
            abort();
    }
    trash_manifest_free(&again);
    trash_manifest_free(&manifest);
    free(text);
    return 0;
}
