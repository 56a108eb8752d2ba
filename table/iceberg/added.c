#include "table/iceberg/added.h"

#include "backend/ops.h"
#include "base/mem.h"
#include "base/parallel.h"
#include "table/iceberg/document.h"
#include "table/iceberg/manifest.h"
#include "table/iceberg/names.h"

#include <stdlib.h>
#include <string.h>

enum { PARALLEL_READS = 16 };

struct search {
    struct format_commit *commit;
    struct document document;
    struct strings manifests;
};

/* Returns the path below the root, or NULL if the file lies elsewhere. */
static const char *need(const struct search *search, const char *uri) {
    const char *path = iceberg_path_below(search->document.location, uri);
    if (path)
        path += strspn(path, "/");
    search->commit->needs(search->commit, path ? path : uri, path != NULL);
    return path;
}

static int read_avro(const struct search *search, const char *uri, digest_make_fn make,
                     struct buf *digest, struct err *err) {
    const char *path = need(search, uri);
    if (!path)
        return err_set(err, ERR_UNSUPPORTED, "%s lies outside the table's location", uri);
    char *key = xasprintf("%s%s", search->commit->root, path);
    struct buf content = {0};
    int rc = store_read(search->commit->store, STORE_WAITED, key, NULL, MANIFEST_MAX_BYTES,
                        &content, NULL, err);
    if (rc == 0)
        rc = make(NULL, 0, &content, digest, err);
    buf_free(&content);
    free(key);
    return rc;
}

static int read_manifest(void *context, size_t index, struct err *err) {
    const struct search *search = context;
    struct buf bytes = {0};
    int rc = read_avro(search, search->manifests.items[index], manifest_digest, &bytes, err);
    struct digest digest = digest_of(&bytes);
    for (struct manifest_entry entry; manifest_next(&digest, &entry);)
        need(search, entry.path);
    buf_free(&bytes);
    return rc;
}

static int read_snapshot(struct search *search, const struct document_snapshot *snapshot,
                         struct err *err) {
    if (!snapshot->list)
        return err_set(err, ERR_UNSUPPORTED, "a new snapshot has no manifest list");
    struct buf bytes = {0};
    int rc = read_avro(search, snapshot->list, manifest_list_digest, &bytes, err);
    struct digest digest = digest_of(&bytes);
    for (struct list_entry entry; manifest_list_next(&digest, &entry);)
        strings_add(&search->manifests, entry.path);
    if (rc == 0)
        rc = parallel_try("manifests", PARALLEL_READS, search->manifests.count, read_manifest,
                          search, err);
    strings_free(&search->manifests);
    buf_free(&bytes);
    return rc;
}

/* One commit can add several snapshots, as an overwrite does, and none is older than the commit
 * before. In case the clocks differ, any snapshot that no other builds on counts too. */
static bool may_be_new(const struct document *document, size_t index) {
    const struct document_snapshot *snapshot = &document->snapshots[index];
    for (size_t i = index + 1; i < document->snapshot_count; i++)
        if (document->snapshots[i].parent_id == snapshot->id)
            return snapshot->time_ms >= document->previous_ms;
    return true;
}

int iceberg_list_added(struct format_commit *commit, struct err *err) {
    struct search search = {.commit = commit};
    struct document *document = &search.document;
    int rc = document_parse(buf_text(&commit->content), commit->content.length, document, err);
    if (rc == 0 && !document->location && !document->is_view)
        rc = err_set(err, ERR_CORRUPT, "it has no location");
    for (size_t i = 0; rc == 0 && i < document->statistics_count; i++)
        need(&search, document->statistics[i].path);
    for (size_t i = 0; rc == 0 && i < document->snapshot_count; i++)
        if (may_be_new(document, i))
            rc = read_snapshot(&search, &document->snapshots[i], err);
    document_free(document);
    return rc;
}
