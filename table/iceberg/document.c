#include "table/iceberg/document.h"

#include "base/codec/decompress.h"
#include "base/mem.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

#define MAX_COUNT (INT64_C(1) << 60)
#define KAFKA_CONNECT "kafka.connect."

/* Each of these lists ends with NULL. */
static const char *const used_fields[] = {"format-version",
                                          "table-uuid",
                                          "view-uuid",
                                          "location",
                                          "last-updated-ms",
                                          "encryption-keys",
                                          "current-snapshot-id",
                                          "refs",
                                          "partition-spec",
                                          "partition-specs",
                                          NULL};
static const char *const other_known_fields[] = {
    "properties", "snapshots", "statistics",  "partition-statistics", "metadata-log",
    "schema",     "schemas",   "sort-orders", "snapshot-log",         NULL};
static const char *const used_properties[] = {PROPERTY_GC,
                                              PROPERTY_KEY,
                                              PROPERTY_METADATA_PATH,
                                              PROPERTY_DATA_PATH,
                                              PROPERTY_OLD_DATA_PATH,
                                              PROPERTY_OLD_HASHED_PATH,
                                              PROPERTY_HASHED,
                                              PROPERTY_SNAPSHOT_AGE,
                                              PROPERTY_REF_AGE,
                                              PROPERTY_MIN_SNAPSHOTS,
                                              PROPERTY_LOG_LENGTH,
                                              PROPERTY_CODEC,
                                              PROPERTY_UNIFORM,
                                              PROPERTY_XTABLE,
                                              NULL};
static const char *const used_snapshot_fields[] = {
    "snapshot-id", "parent-snapshot-id", "timestamp-ms", "manifest-list", "manifests", NULL};
static const char *const other_snapshot_fields[] = {"summary", "key-id", NULL};
static const char *const used_summary_fields[] = {
    "operation",        "total-data-files", "total-delete-files", "total-records",
    "added-data-files", "added-records",    "deleted-data-files", NULL};
/* For Flink and for Spark: the key of a sink's progress, and those that say which sink it is. */
static const char *const sink_fields[][4] = {
    {"flink.max-committed-checkpoint-id", "flink.job-id", "flink.operator-id", NULL},
    {"spark.sql.streaming.epochId", "spark.sql.streaming.queryId", NULL}};
static const char *const statistics_lists[] = {"statistics", "partition-statistics", NULL};

static bool is_among(const char *name, const char *const *names) {
    while (*names && !text_equal(*names, name))
        names++;
    return *names != NULL;
}

/* NULL if the field is absent or null. */
static json_t *field(const json_t *object, const char *name) {
    json_t *value = json_object_get(object, name);
    return json_is_null(value) ? NULL : value;
}

/* NULL unless it is a text without a NUL. */
static const char *text_of(const json_t *value) {
    const char *text = json_string_value(value);
    return text && strlen(text) == json_string_length(value) ? text : NULL;
}

static const char *path_of(const json_t *value) {
    const char *text = text_of(value);
    return text && *text ? text : NULL;
}

static int64_t number_or(const json_t *object, const char *name, int64_t otherwise) {
    const json_t *value = json_object_get(object, name);
    return json_is_integer(value) ? json_integer_value(value) : otherwise;
}

/* A number that is written as a text, or NOT_GIVEN. */
static int64_t count_in(const char *text) {
    int64_t number;
    return text && text_to_int64(text, strlen(text), &number) ? number : NOT_GIVEN;
}

static void malformed(struct document *document, const char *name) {
    if (document->flaw.code == ERR_NONE)
        err_set(&document->flaw, ERR_CORRUPT, "its field \"%s\" is malformed", name);
}

static void check_types(struct document *document) {
    static const struct {
        const char *name;
        json_type type;
    } fields[] = {
        {"format-version", JSON_INTEGER},
        {"table-uuid", JSON_STRING},
        {"location", JSON_STRING},
        {"last-updated-ms", JSON_INTEGER},
        {"current-snapshot-id", JSON_INTEGER},
        {"properties", JSON_OBJECT},
        {"refs", JSON_OBJECT},
        {"snapshots", JSON_ARRAY},
        {"metadata-log", JSON_ARRAY},
        {"statistics", JSON_ARRAY},
        {"partition-statistics", JSON_ARRAY},
        {"encryption-keys", JSON_ARRAY},
    };
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        const json_t *value = field(document->json, fields[i].name);
        if (value && json_typeof(value) != fields[i].type)
            malformed(document, fields[i].name);
    }
}

/* jansson bounds the depth. */
static bool holds_path(json_t *value) {
    const char *text = json_string_value(value);
    if (text)
        return *text == '/' || strstr(text, ":/");
    for (size_t i = 0; i < json_array_size(value); i++)
        if (holds_path(json_array_get(value, i)))
            return true;
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at))
        if (holds_path(json_object_iter_value(at)))
            return true;
    return false;
}

/* Some engines add fields of their own, for files that the specification does not know. */
static void check_unknown(struct document *document, json_t *object, const char *const *used,
                          const char *const *known) {
    const char *name;
    json_t *value;
    json_object_foreach (object, name, value)
        if (document->flaw.code != ERR_UNSUPPORTED && !is_among(name, used) &&
            !is_among(name, known) && holds_path(value))
            err_set(&document->flaw, ERR_UNSUPPORTED, "its unknown field \"%s\" names a file",
                    name);
}

static int64_t promised(const json_t *summary, const char *name) {
    int64_t count = count_in(text_of(field(summary, name)));
    return count < 0 ? 0 : count > MAX_COUNT ? MAX_COUNT : count;
}

/* The key of the summary that shows a streaming sink, or NULL. */
static const char *sink_key(json_t *summary) {
    static const char *const by_value[] = {"flink.job-id", "spark.sql.streaming.queryId", NULL};
    const char *name, *found = NULL;
    json_t *value;
    json_object_foreach (summary, name, value) {
        if (is_among(name, by_value) || text_starts_with(name, KAFKA_CONNECT "offsets."))
            return name;
        if (text_equal(name, KAFKA_CONNECT "commit-id"))
            found = name;
    }
    return found;
}

/* Kafka Connect has its group's name in the key, and the others have their id in the value. */
static const char *sink_of(json_t *summary) {
    const char *key = sink_key(summary);
    const char *id =
        key && !text_starts_with(key, KAFKA_CONNECT) ? text_of(field(summary, key)) : NULL;
    return id ? id : key;
}

static bool is_kafka_marker(const char *key) {
    return text_starts_with(key, KAFKA_CONNECT) && strstr(key, ".offsets");
}

void document_sink_markers(const struct document_snapshot *snapshot, struct strings *out) {
    json_t *summary = field(snapshot->json, "summary");
    for (size_t i = 0; i < COUNT_OF(sink_fields); i++) {
        const char *const *keys = sink_fields[i];
        if (!field(summary, keys[1]))
            continue;
        struct buf text = {0};
        buf_add_text(&text, field(summary, keys[0]) ? keys[0] : "no progress");
        for (keys++; *keys; keys++)
            buf_printf(&text, "\n%s",
                       text_of(field(summary, *keys)) ? text_of(field(summary, *keys)) : "");
        strings_adopt(out, buf_take(&text));
    }
    for (void *at = json_object_iter(summary); at; at = json_object_iter_next(summary, at))
        if (is_kafka_marker(json_object_iter_key(at)))
            strings_add(out, json_object_iter_key(at));
}

/* A writer that keeps counts leaves out those that are 0. */
static bool adds_data(const json_t *summary) {
    const char *operation = text_of(field(summary, "operation"));
    bool counts = field(summary, "total-records") || field(summary, "added-data-files") ||
                  field(summary, "deleted-data-files");
    return (text_equal(operation, "append") || text_equal(operation, "overwrite")) &&
           (!counts || promised(summary, "added-data-files") > 0 ||
            promised(summary, "added-records") > 0);
}

static void read_snapshot(struct document *document, json_t *json) {
    json_t *summary = field(json, "summary");
    struct document_snapshot snapshot = {
        .json = json,
        .id = number_or(json, "snapshot-id", NO_SNAPSHOT),
        .parent_id = number_or(json, "parent-snapshot-id", NO_SNAPSHOT),
        .time_ms = number_or(json, "timestamp-ms", 0),
        .list = path_of(field(json, "manifest-list")),
        .manifests = field(json, "manifests"),
        .operation = text_of(field(summary, "operation")),
        .promised_files =
            promised(summary, "total-data-files") + promised(summary, "total-delete-files"),
        .sink = sink_of(summary),
        .adds_data = adds_data(summary),
    };
    if (!json_is_integer(field(json, "snapshot-id")))
        malformed(document, "snapshot-id");
    if (!snapshot.list && (field(json, "manifest-list") || !json_is_array(snapshot.manifests)))
        malformed(document, "manifest-list");
    bool usable = snapshot.list || json_is_array(snapshot.manifests);
    for (size_t i = 0; i < json_array_size(snapshot.manifests); i++)
        if (!path_of(json_array_get(snapshot.manifests, i))) {
            malformed(document, "manifests");
            usable = snapshot.list != NULL;
        }
    check_unknown(document, json, used_snapshot_fields, other_snapshot_fields);
    if (usable)
        *ARRAY_ADD(document->snapshots, document->snapshot_count) = snapshot;
}

static void read_refs(struct document *out) {
    json_t *refs = field(out->json, "refs");
    const char *name;
    json_t *ref;
    json_object_foreach (refs, name, ref) {
        if (!json_is_integer(field(ref, "snapshot-id")))
            malformed(out, "refs");
        *ARRAY_ADD(out->refs, out->ref_count) = (struct document_ref){
            .name = name,
            .snapshot_id = number_or(ref, "snapshot-id", NO_SNAPSHOT),
            .branch = !text_equal(text_of(field(ref, "type")), "tag"),
            .max_ref_age_ms = number_or(ref, "max-ref-age-ms", NOT_GIVEN),
            .max_snapshot_age_ms = number_or(ref, "max-snapshot-age-ms", NOT_GIVEN),
            .min_snapshots = number_or(ref, "min-snapshots-to-keep", NOT_GIVEN),
        };
    }
}

static void read_paths(struct document *out) {
    const json_t *log = field(out->json, "metadata-log");
    out->previous_ms = number_or(json_array_get(log, json_array_size(log) - 1), "timestamp-ms", 0);
    for (size_t i = 0; i < json_array_size(log); i++) {
        const char *path = path_of(field(json_array_get(log, i), "metadata-file"));
        if (!path)
            malformed(out, "metadata-log");
        else
            *ARRAY_ADD(out->log, out->log_count) = path;
    }
    for (const char *const *name = statistics_lists; *name; name++) {
        const json_t *list = field(out->json, *name);
        for (size_t i = 0; i < json_array_size(list); i++) {
            const json_t *entry = json_array_get(list, i);
            const char *path = path_of(field(entry, "statistics-path"));
            if (!path)
                malformed(out, *name);
            else
                *ARRAY_ADD(out->statistics, out->statistics_count) = (struct document_statistics){
                    path, number_or(entry, "snapshot-id", NO_SNAPSHOT)};
        }
    }
}

static void read_fields(struct document *out) {
    json_t *root = out->json;
    if (!json_is_object(root)) {
        err_set(&out->flaw, ERR_CORRUPT, "it is not a JSON object");
        return;
    }
    out->is_view =
        field(root, "view-uuid") && !field(root, "table-uuid") && !field(root, "snapshots");
    if (out->is_view)
        return;
    check_types(out);
    out->format_version = number_or(root, "format-version", NOT_GIVEN);
    if (json_is_integer(field(root, "format-version")) &&
        (out->format_version < 1 || out->format_version > 3))
        err_set(&out->flaw, ERR_UNSUPPORTED, "it has format version %lld, and Tarn reads 1 to 3",
                (long long)out->format_version);
    out->uuid = text_of(field(root, "table-uuid"));
    out->location = path_of(field(root, "location"));
    out->updated_ms = number_or(root, "last-updated-ms", 0);
    out->current_snapshot_id = number_or(root, "current-snapshot-id", NO_SNAPSHOT);
    out->encrypted =
        json_array_size(field(root, "encryption-keys")) > 0 || document_property(out, PROPERTY_KEY);
    const json_t *snapshots = field(root, "snapshots");
    for (size_t i = 0; i < json_array_size(snapshots); i++)
        read_snapshot(out, json_array_get(snapshots, i));
    read_refs(out);
    read_paths(out);
    check_unknown(out, root, used_fields, other_known_fields);
}

static const struct document empty_document = {.format_version = NOT_GIVEN,
                                               .current_snapshot_id = NO_SNAPSHOT};

int document_of(json_t *json, struct document *out, struct err *err) {
    *out = empty_document;
    out->json = json_incref(json);
    read_fields(out);
    if (out->flaw.code == ERR_NONE)
        return 0;
    *err = out->flaw;
    return -1;
}

static int parse_json(const char *text, size_t length, struct document *out, struct err *err) {
    /* jansson's tree is far larger than the text, so the values are counted first, generously. */
    size_t values = 0;
    for (size_t i = 0; i < length; i++)
        values += text[i] == ',' || text[i] == '{' || text[i] == '[';
    if (values > DOCUMENT_MAX_VALUES)
        return err_set(err, ERR_UNSUPPORTED, "it holds more than %d values", DOCUMENT_MAX_VALUES);
    json_error_t fault;
    json_t *json = json_loadb(text, length, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &fault);
    if (!json)
        return err_set(err, ERR_CORRUPT, "it is not valid JSON: %s", fault.text);
    int rc = document_of(json, out, err);
    json_decref(json);
    return rc;
}

bool document_is_gzip(const char *bytes, size_t length) {
    return length >= 2 && memcmp(bytes, "\x1f\x8b", 2) == 0;
}

int document_parse(const char *bytes, size_t length, struct document *out, struct err *err) {
    *out = empty_document;
    if (!document_is_gzip(bytes, length))
        return parse_json(bytes, length, out, err);
    struct buf plain = {0};
    int rc = decompress(COMPRESSION_GZIP, bytes, length, DOCUMENT_MAX_BYTES, &plain, err);
    if (rc == 0)
        rc = parse_json(buf_text(&plain), plain.length, out, err);
    buf_free(&plain);
    return rc;
}

void document_free(struct document *document) {
    json_decref(document->json);
    free(document->snapshots);
    free(document->refs);
    free(document->statistics);
    free(document->log);
    *document = (struct document){0};
}

static json_t *pick(const json_t *object, const char *const *names) {
    json_t *picked = json_object();
    for (; *names; names++)
        if (field(object, *names))
            json_object_set(picked, *names, field(object, *names));
    return picked;
}

static json_t *condense_summary(json_t *summary) {
    json_t *kept = pick(summary, used_summary_fields);
    const char *key = sink_key(summary);
    if (key)
        json_object_set(kept, key, json_object_get(summary, key));
    for (size_t i = 0; key && i < COUNT_OF(sink_fields); i++)
        json_object_update_new(kept, pick(summary, sink_fields[i]));
    for (void *at = json_object_iter(summary); key && at; at = json_object_iter_next(summary, at))
        if (is_kafka_marker(json_object_iter_key(at)))
            json_object_set_new(kept, json_object_iter_key(at), json_string(""));
    return kept;
}

static json_t *condense_snapshots(const struct document *document, const json_t *omit) {
    json_t *kept = json_array();
    for (size_t i = 0; i < document->snapshot_count; i++) {
        const struct document_snapshot *snapshot = &document->snapshots[i];
        if (snapshot->list && json_object_get(omit, snapshot->list) &&
            snapshot->id != document->current_snapshot_id && i + 1 < document->snapshot_count)
            continue;
        json_t *part = pick(snapshot->json, used_snapshot_fields);
        json_object_set_new(part, "summary", condense_summary(field(snapshot->json, "summary")));
        json_array_append_new(kept, part);
    }
    return kept;
}

static int append_json(const char *bytes, size_t length, void *out) {
    buf_add(out, bytes, length);
    return 0;
}

void document_condense(const struct document *document, const json_t *omit, struct buf *out) {
    json_t *log = json_array(), *statistics = json_array();
    for (size_t i = 0; i < document->log_count; i++)
        if (!json_object_get(omit, document->log[i]))
            json_array_append_new(log, json_pack("{ss}", "metadata-file", document->log[i]));
    for (size_t i = 0; i < document->statistics_count; i++) {
        const struct document_statistics *entry = &document->statistics[i];
        if (!json_object_get(omit, entry->path))
            json_array_append_new(statistics,
                                  json_pack("{sssI}", "statistics-path", entry->path, "snapshot-id",
                                            (json_int_t)entry->snapshot_id));
    }
    json_t *root = pick(document->json, used_fields);
    json_object_set_new(root, "properties",
                        pick(field(document->json, "properties"), used_properties));
    json_object_set_new(root, "metadata-log", log);
    json_object_set_new(root, "statistics", statistics);
    if (!document->is_view)
        json_object_set_new(root, "snapshots", condense_snapshots(document, omit));
    json_dump_callback(root, append_json, out, JSON_COMPACT);
    json_decref(root);
}

const char *document_property(const struct document *document, const char *name) {
    const json_t *value = field(field(document->json, "properties"), name);
    return !value ? NULL : text_of(value) ? text_of(value) : "";
}

int64_t document_number(const struct document *document, const char *name, int64_t otherwise) {
    const char *text = document_property(document, name);
    return text ? count_in(text) : otherwise;
}

static void add_folders(const json_t *fields, struct strings *out) {
    for (size_t i = 0; i < json_array_size(fields); i++) {
        const char *name = text_of(field(json_array_get(fields, i), "name"));
        if (name)
            strings_adopt(out, xasprintf("%s=", name));
    }
}

void document_partition_folders(const struct document *document, struct strings *out) {
    add_folders(field(document->json, "partition-spec"), out);
    const json_t *specs = field(document->json, "partition-specs");
    for (size_t i = 0; i < json_array_size(specs); i++)
        add_folders(field(json_array_get(specs, i), "fields"), out);
}
