/* staged_may_name(): which files a commit names. Delta's has one action in each line. Iceberg's
 * names manifest lists, those name manifests, and those name the data. */
#include "fs/write/write.h"

#include "backend/ops.h"
#include "base/codec/avro.h"
#include "base/json.h"
#include "base/mem.h"
#include "base/text.h"
#include "fs/write/writer.h"

#include <stdlib.h>
#include <string.h>

#define LARGEST_METADATA (256 * MIB)

struct search {
    struct store *store;
    const struct strings *wanted;
    char *root;           /* of the table */
    const char *location; /* how Iceberg's metadata spells the root, or NULL */
    _Atomic(const char *) found;
};

static int unreadable(struct err *err) {
    return err_set(err, ERR_CORRUPT, "the commit cannot be read");
}

/* The key of a full path under the table's location, or NULL. */
static char *key_of(const struct search *search, const char *path) {
    const char *rest = search->location ? text_after(path, search->location) : NULL;
    if (!rest || (*rest != '/' && !text_ends_with(search->location, "/")))
        return NULL;
    return xasprintf("%s%s", search->root, rest + strspn(rest, "/"));
}

/* A path whose key is not known may be any file of its name. */
static void check_path(struct search *search, const char *path, const char *key) {
    for (size_t i = 0; i < search->wanted->count; i++) {
        const char *wanted = search->wanted->items[i];
        if (key ? text_equal(key, wanted) : text_equal(key_name(path), key_name(wanted)))
            search->found = wanted;
    }
}

static void check_delta_file(struct search *search, const json_t *file) {
    char *path = xstrdup(json_string_value(json_object_get(file, "path")));
    if (path && percent_decode(path)) {
        bool is_plain = *path != '/' && !strstr(path, ":/") && !strstr(path, "./");
        char *key = is_plain ? xasprintf("%s%s", search->root, path) : NULL;
        check_path(search, path, key);
        free(key);
    }
    free(path);
    /* The name of a vector's file is encoded, so any vector is taken to be the one. */
    if (!json_is_object(json_object_get(file, "deletionVector")))
        return;
    for (size_t i = 0; i < search->wanted->count; i++)
        if (text_starts_with(search->wanted->items[i], search->root) &&
            text_starts_with(key_name(search->wanted->items[i]), "deletion_vector_"))
            search->found = search->wanted->items[i];
}

static int search_delta(struct search *search, struct buf *text, struct err *err) {
    for (char *rest = text->data, *line; (line = strsep(&rest, "\n"));) {
        if (!line[strspn(line, " \r\t")])
            continue;
        json_t *action = json_loads(line, JSON_DECODE_INT_AS_REAL, NULL);
        bool is_action = json_is_object(action);
        check_delta_file(search, json_object_get(action, "add"));
        check_delta_file(search, json_object_get(action, "cdc"));
        json_decref(action);
        if (!is_action)
            return unreadable(err);
    }
    return 0;
}

static void check_full_path(struct search *search, const char *path) {
    char *key = key_of(search, path);
    check_path(search, path, key);
    free(key);
}

static int read_avro(struct search *search, const char *path, const struct avro_field *fields,
                     size_t count, avro_record_fn each, void *context, struct err *err) {
    check_full_path(search, path);
    if (search->found)
        return 0;
    char *key = key_of(search, path);
    struct buf bytes = {0};
    int rc = key ? store_read(search->store, STORE_WAITED, key, NULL, LARGEST_METADATA, &bytes,
                              NULL, err)
                 : unreadable(err);
    if (rc == 0)
        rc = avro_read(bytes.data, bytes.length, fields, count, each, context, err);
    buf_free(&bytes);
    free(key);
    return rc;
}

enum { ENTRY_STATUS, ENTRY_FILE, ENTRY_PATH, STATUS_DELETED = 2 };

static int on_entry(void *search, const struct avro_value *values, struct err *err) {
    (void)err;
    char *path = xstrndup(values[ENTRY_PATH].text, values[ENTRY_PATH].length);
    if (values[ENTRY_STATUS].number != STATUS_DELETED)
        check_full_path(search, path);
    free(path);
    return 0;
}

struct manifests {
    struct search *search;
    struct strings paths;
};

static int search_manifest(void *context, size_t index, struct err *err) {
    static const struct avro_field FIELDS[] = {
        [ENTRY_STATUS] = {AVRO_TOP, 0, "status", AVRO_NUMBER, true},
        [ENTRY_FILE] = {AVRO_TOP, 2, "data_file", AVRO_RECORD, true},
        [ENTRY_PATH] = {ENTRY_FILE, 100, "file_path", AVRO_TEXT, true},
    };
    struct manifests *manifests = context;
    return read_avro(manifests->search, manifests->paths.items[index], FIELDS, COUNT_OF(FIELDS),
                     on_entry, manifests->search, err);
}

static int on_manifest(void *paths, const struct avro_value *values, struct err *err) {
    (void)err;
    strings_adopt(paths, xstrndup(values->text, values->length));
    return 0;
}

static int search_snapshot(struct search *search, const json_t *snapshot, struct err *err) {
    static const struct avro_field FIELD = {AVRO_TOP, 500, "manifest_path", AVRO_TEXT, true};
    const char *list = json_string_value(json_object_get(snapshot, "manifest-list"));
    struct manifests manifests = {.search = search};
    int rc = list ? read_avro(search, list, &FIELD, 1, on_manifest, &manifests.paths, err)
                  : unreadable(err);
    if (rc == 0)
        rc = fan_out(manifests.paths.count, search_manifest, &manifests, err);
    strings_free(&manifests.paths);
    return rc;
}

/* Whether no other snapshot builds on it: it is the head of a branch, or a staged one. */
static bool is_newest(const json_t *snapshots, size_t index) {
    const json_t *id = json_object_get(json_array_get(snapshots, index), "snapshot-id");
    for (size_t i = index + 1; i < json_array_size(snapshots); i++)
        if (json_equal(json_object_get(json_array_get(snapshots, i), "parent-snapshot-id"), id))
            return false;
    return true;
}

static json_int_t time_of(const json_t *entry) {
    return json_integer_value(json_object_get(entry, "timestamp-ms"));
}

/* One commit can add several snapshots, as an overwrite does. None is older than the last commit.
 */
static int search_iceberg(struct search *search, const struct buf *text, struct err *err) {
    static const char *const STATISTICS[] = {"statistics", "partition-statistics"};
    json_t *metadata = json_loadb(text->data, text->length, 0, NULL);
    search->location = json_string_value(json_object_get(metadata, "location"));
    int rc = search->location ? 0 : unreadable(err);
    const json_t *snapshots = json_object_get(metadata, "snapshots");
    const json_t *log = json_object_get(metadata, "metadata-log");
    json_int_t last_commit_ms = time_of(json_array_get(log, json_array_size(log) - 1));
    for (size_t i = 0; rc == 0 && i < json_array_size(snapshots); i++)
        if (time_of(json_array_get(snapshots, i)) >= last_commit_ms || is_newest(snapshots, i))
            rc = search_snapshot(search, json_array_get(snapshots, i), err);
    for (size_t kind = 0; kind < COUNT_OF(STATISTICS); kind++) {
        const json_t *files = json_object_get(metadata, STATISTICS[kind]);
        for (size_t i = 0; i < json_array_size(files); i++) {
            const json_t *path = json_object_get(json_array_get(files, i), "statistics-path");
            if (json_is_string(path))
                check_full_path(search, json_string_value(path));
        }
    }
    json_decref(metadata);
    return rc;
}

static int read_whole(struct staged *file, struct buf *out, struct err *err) {
    size_t got;
    do {
        size_t at = out->length;
        if (at > LARGEST_METADATA ||
            staged_read(file, at, buf_extend(out, MIB), MIB, &got, err) < 0)
            return unreadable(err);
        buf_truncate(out, at + got);
    } while (got > 0);
    return 0;
}

const char *staged_may_name(struct writer *writer, struct staged *file, const char *key,
                            const struct strings *wanted) {
    size_t root_length;
    enum seal seal = key_seal(key, &root_length);
    struct search search = {writer->store, wanted, xstrndup(key, root_length), NULL, NULL};
    struct buf text = {0};
    struct err err;
    bool read = file && seal != SEAL_ALL && read_whole(file, &text, &err) == 0 &&
                (seal == SEAL_DELTA ? search_delta(&search, &text, &err)
                                    : search_iceberg(&search, &text, &err)) == 0;
    for (size_t i = 0; !read && !search.found && i < wanted->count; i++)
        if (text_starts_with(wanted->items[i], search.root))
            search.found = wanted->items[i];
    buf_free(&text);
    free(search.root);
    return search.found;
}
