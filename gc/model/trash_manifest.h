/* gc/model/trash_manifest.h: the list of the files that one batch put in a table's trash. Pure. */
#pragma once

#include "base/json.h"
#include "gc/model/report.h"

enum { MANIFEST_MAX_BYTES = 32 << 20 };

struct trashed_file {
    struct object object; /* as it was, without its time */
    struct gc_span versions;
    int64_t number; /* of its copy */
};

struct manifest {
    int64_t deleted_ms, expires_ms;
    bool by_markers; /* the bucket keeps old versions, so there are no copies */
    struct trashed_file *files;
    size_t count;
};

/* Whether a manifest of `table` may name `key`: it is inside the table, and not Tarn's own. */
bool manifest_may_name(const char *table, const char *key);

/* JSON cannot hold every byte that a file name can, so those get %XX escapes. */
json_t *manifest_encode_path(const char *path);

/* Keys are stored relative to the table, so the trash moves with it. The caller frees the text. */
char *trash_manifest_encode(const struct manifest *manifest, const char *table);
/* Refuses the whole manifest if any part is wrong. On success the caller frees *out. */
int trash_manifest_decode(struct manifest *out, const char *table, const char *bytes, size_t length,
                          struct err *err);
void trash_manifest_free(struct manifest *manifest);

/* The key of a copy comes from the manifest's own key and a number, never from its content. Every
 * copy's key starts with manifest_copies_prefix(). The caller frees each. */
char *manifest_copy_key(const char *table, const char *manifest_key, int64_t number);
char *manifest_copies_prefix(const char *manifest_key);
/* The same prefix, from the key of a copy or of a manifest. */
char *manifest_batch_of(const char *key);
