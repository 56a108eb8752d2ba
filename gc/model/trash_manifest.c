#include "gc/model/trash_manifest.h"

#include "base/json.h"
#include "base/mem.h"
#include "base/text.h"
#include "gc/model/reserved.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MANIFEST_VERSION = 1 };

bool manifest_may_name(const char *table, const char *key) {
    const char *path = text_after(key, table);
    if (!path || !*path || *path == '/' || text_starts_with(path, RESERVED_FOLDER))
        return false;
    for (const char *part = path; *part; part += strspn(part, "/")) {
        size_t length = strcspn(part, "/");
        if (length <= 2 && strspn(part, ".") == length)
            return false;
        part += length;
    }
    return true;
}

json_t *manifest_encode_path(const char *path) {
    struct buf text = {0};
    for (const unsigned char *at = (const unsigned char *)path; *at; at++)
        if (*at == '%' || *at < ' ' || *at > '~')
            buf_printf(&text, "%%%02X", *at);
        else
            buf_add_char(&text, (char)*at);
    json_t *json = json_string(buf_text(&text));
    buf_free(&text);
    return json;
}

char *trash_manifest_encode(const struct manifest *manifest, const char *table) {
    json_t *files = json_array();
    for (size_t i = 0; i < manifest->count; i++) {
        const struct trashed_file *file = &manifest->files[i];
        json_array_append_new(
            files, json_pack("{s:o,s:I,s:o,s:I,s:I,s:I}", "path",
                             manifest_encode_path(file->object.key + strlen(table)), "size",
                             (json_int_t)file->object.size, "etag", json_text(file->object.etag),
                             "first_version", (json_int_t)file->versions.first, "last_version",
                             (json_int_t)file->versions.last, "copy", (json_int_t)file->number));
    }
    json_t *json =
        json_pack("{s:i,s:I,s:I,s:b,s:o}", "version", MANIFEST_VERSION, "deleted_ms",
                  (json_int_t)manifest->deleted_ms, "expires_ms", (json_int_t)manifest->expires_ms,
                  "delete_markers", manifest->by_markers, "files", files);
    char *text = json_dumps(json, JSON_COMPACT);
    json_decref(json);
    return text;
}

static int decode_file(struct manifest *manifest, const char *table, json_t *json,
                       struct err *err) {
    const char *path = NULL;
    const char *etag = NULL;
    json_int_t size = 0;
    json_int_t first = 0;
    json_int_t last = 0;
    json_int_t number = 0;
    if (json_unpack(json, "{s:s,s:I,s:s,s:I,s:I,s:I}", "path", &path, "size", &size, "etag", &etag,
                    "first_version", &first, "last_version", &last, "copy", &number) < 0 ||
        size < 0 || number < 0)
        return err_set(err, ERR_CORRUPT, "entry %zu is damaged", manifest->count);
    char *key = xasprintf("%s%s", table, path);
    *ARRAY_ADD(manifest->files, manifest->count) = (struct trashed_file){
        .object = {.key = key, .etag = xstrdup(etag), .size = (uint64_t)size},
        .versions = {first, last},
        .number = number,
    };
    if (!percent_decode(key + strlen(table)) || !manifest_may_name(table, key))
        return err_set(err, ERR_CORRUPT, "it names \"%s\", which is no file of its table", path);
    return 0;
}

static int decode(struct manifest *out, const char *table, json_t *json, struct err *err) {
    json_int_t version = json_integer_value(json_object_get(json, "version"));
    if (version > MANIFEST_VERSION)
        return err_set(err, ERR_UNSUPPORTED, "it was written by a newer release of Tarn; upgrade");
    json_int_t deleted_ms = 0;
    json_int_t expires_ms = 0;
    int by_markers = 0;
    json_t *files = NULL;
    if (version != MANIFEST_VERSION ||
        json_unpack(json, "{s:I,s:I,s:b,s:o}", "deleted_ms", &deleted_ms, "expires_ms", &expires_ms,
                    "delete_markers", &by_markers, "files", &files) < 0 ||
        !json_is_array(files))
        return err_set(err, ERR_CORRUPT, "it is not a trash manifest");
    out->deleted_ms = deleted_ms;
    out->expires_ms = expires_ms;
    out->by_markers = by_markers;
    for (size_t i = 0; i < json_array_size(files); i++)
        if (decode_file(out, table, json_array_get(files, i), err) < 0)
            return -1;
    return 0;
}

int trash_manifest_decode(struct manifest *out, const char *table, const char *bytes, size_t length,
                          struct err *err) {
    *out = (struct manifest){0};
    json_t *json = json_loadb(bytes, length, JSON_REJECT_DUPLICATES, NULL);
    int rc = decode(out, table, json, err);
    json_decref(json);
    if (rc < 0)
        trash_manifest_free(out);
    return rc;
}

void trash_manifest_free(struct manifest *manifest) {
    for (size_t i = 0; i < manifest->count; i++)
        object_free(&manifest->files[i].object);
    free(manifest->files);
    *manifest = (struct manifest){0};
}

char *manifest_copies_prefix(const char *manifest_key) {
    size_t length = key_folder_length(manifest_key) + strcspn(key_name(manifest_key), ".");
    return xasprintf("%.*s-", (int)length, manifest_key);
}

char *manifest_batch_of(const char *key) {
    size_t length = key_folder_length(key) + strcspn(key_name(key), ".-");
    return xasprintf("%.*s-", (int)length, key);
}

char *manifest_copy_key(const char *table, const char *manifest_key, int64_t number) {
    char *prefix = manifest_copies_prefix(manifest_key);
    char *stem = xasprintf("%s%04" PRId64, prefix + strlen(table) + strlen(RESERVED_TRASH), number);
    int64_t expires_ms = reserved_parse(manifest_key + strlen(table)).expires_ms;
    char *key = reserved_key(table, stem, (struct reserved_object){RESERVED_COPY, expires_ms});
    free(stem);
    free(prefix);
    return key;
}
