#include "table/catalogs/whereabouts.h"

#include "backend/ops.h"
#include "base/mem.h"
#include "table/iceberg/document.h"

#include <stdlib.h>

const struct format *catalog_format(void) {
    return format_named("iceberg");
}

static char *copy_of(const json_t *object, const char *name) {
    const char *text = json_string_value(json_object_get(object, name));
    return text && *text ? xstrdup(text) : NULL;
}

struct whereabouts whereabouts_of(json_t *metadata) {
    static const char *const data_paths[] = {PROPERTY_DATA_PATH, PROPERTY_OLD_DATA_PATH,
                                             PROPERTY_OLD_HASHED_PATH};
    json_t *properties = json_object_get(metadata, "properties");
    struct whereabouts out = {.uuid = copy_of(metadata, "table-uuid"),
                              .location = copy_of(metadata, "location"),
                              .metadata_folder = copy_of(properties, PROPERTY_METADATA_PATH),
                              .has_branches = catalog_has_branches(properties)};
    for (size_t i = 0; i < COUNT_OF(data_paths); i++) {
        char *folder = copy_of(properties, data_paths[i]);
        if (folder)
            strings_adopt(&out.data_folders, folder);
    }
    return out;
}

int whereabouts_read(struct store *store, enum store_priority priority, const char *key,
                     struct whereabouts *out, struct err *err) {
    struct buf bytes = {0};
    struct document document = {0};
    int rc = store_read(store, priority, key, NULL, DOCUMENT_MAX_BYTES, &bytes, NULL, err);
    /* A flaw is for the table's reader to report. */
    if (rc == 0 && document_parse(buf_text(&bytes), bytes.length, &document, err) < 0 &&
        !document.json)
        rc = -1;
    *out = whereabouts_of(document.json);
    document_free(&document);
    buf_free(&bytes);
    return rc;
}

void whereabouts_free(struct whereabouts *whereabouts) {
    free(whereabouts->uuid);
    free(whereabouts->location);
    free(whereabouts->metadata_folder);
    strings_free(&whereabouts->data_folders);
    *whereabouts = (struct whereabouts){0};
}
