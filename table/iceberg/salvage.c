/* Where damage has cut the way from the metadata files to some manifests, those are found by
 * listing instead. The table is refused, but the files that they name may lie in other tables. */
#include "base/mem.h"
#include "base/text.h"
#include "table/iceberg/manifest.h"
#include "table/iceberg/table.h"

#include <stdlib.h>

static bool is_unread_manifest(const struct table *table, const struct object *object) {
    const struct table_file *file;
    HASH_FIND_STR(table->files, object->key, file);
    return !file && text_ends_with(object->key, ".avro") &&
           !text_starts_with(key_name(object->key), "snap-");
}

/* A file that turns out to be no manifest names nothing. */
static int use_manifest(void *context, size_t index, struct digest digest, const struct err *fault,
                        struct err *err) {
    (void)index;
    struct table *table = context;
    const struct need need = {.dropped_ms = FORMAT_OPEN};
    for (struct manifest_entry entry; manifest_next(&digest, &entry);)
        table_need_path(table, entry.path, entry.kind, &need);
    if (fault && table_note_unread(table, fault, err) < 0)
        return -1;
    if (HASH_COUNT(table->files) > FILES_PER_ROUND)
        table_report(table, REF_DELETES);
    return 0;
}

static int salvage_folder(struct table *table, const struct folder *folder, struct err *err) {
    const struct object **objects = xcalloc(folder->count + 1, sizeof(const struct object *));
    struct digest_job job = {.objects = objects,
                             .max_size = MANIFEST_MAX_BYTES,
                             .version = MANIFEST_DIGEST_VERSION,
                             .context = table,
                             .make = manifest_digest,
                             .use = use_manifest};
    for (size_t i = 0; i < folder->count; i++)
        if (is_unread_manifest(table, &folder->objects[i]))
            objects[job.count++] = &folder->objects[i];
    int rc = digest_run(table->scan, &job, err);
    free(objects);
    return rc;
}

int table_salvage(struct table *table, struct err *err) {
    if (table->damaged && salvage_folder(table, &table->folder, err) < 0)
        return -1;
    if (!table->other_folder)
        return 0;
    struct folder folder = {0};
    int rc = folder_list_more(table->scan, table->other_folder, table->out, &folder, err);
    if (rc == 0)
        rc = salvage_folder(table, &folder, err);
    folder_free(&folder);
    return rc;
}
