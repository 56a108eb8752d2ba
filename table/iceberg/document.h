/* table/iceberg/document.h: one metadata JSON file, as far as it decides what is kept. Pure.
 */
#pragma once

#include "base/buf.h"
#include "base/err.h"
#include "base/units.h"

#include <jansson.h>

/* Past these a file is ERR_UNSUPPORTED. A snapshot takes about 25 values. */
#define DOCUMENT_MAX_BYTES (256 * MIB) /* decompressed */
enum { DOCUMENT_MAX_VALUES = 3000000 };

#define NO_SNAPSHOT INT64_C(-1)
#define NOT_GIVEN INT64_C(-1)
#define MAIN_BRANCH "main"

struct document_snapshot {
    json_t *json;
    int64_t id, parent_id, time_ms;
    const char *list;        /* the manifest list; if NULL, there is ... */
    const json_t *manifests; /* ... this array of paths */
    const char *operation;   /* or NULL */
    int64_t promised_files;  /* by its summary; 0 if that does not say */
    const char *sink;        /* names the streaming job that made it, or NULL */
    bool adds_data;          /* new rows, as a compaction has none */
};

struct document_ref {
    const char *name;
    int64_t snapshot_id;
    bool branch;
    int64_t max_ref_age_ms, max_snapshot_age_ms, min_snapshots; /* each may be NOT_GIVEN */
};

struct document_statistics {
    const char *path;
    int64_t snapshot_id;
};

/* Its texts belong to `json`. */
struct document {
    json_t *json;
    struct err flaw;             /* the first, if `json` is set */
    int64_t format_version;      /* or NOT_GIVEN */
    const char *uuid, *location; /* each may be NULL */
    bool is_view, encrypted;
    int64_t updated_ms, current_snapshot_id;
    int64_t previous_ms; /* of the last entry in `log`, or 0 */
    struct document_snapshot *snapshots;
    struct document_ref *refs;
    struct document_statistics *statistics; /* of partitions too */
    const char **log;                       /* earlier metadata files, oldest first */
    size_t snapshot_count, ref_count, statistics_count, log_count;
};

/* Takes JSON, plain or in gzip. `out` is the caller's to free, even after a failure; if its `json`
 * is set, it then holds all that could be read. */
int document_parse(const char *bytes, size_t length, struct document *out, struct err *err);
/* The same for JSON that is parsed already, of which it takes a reference. */
int document_of(json_t *json, struct document *out, struct err *err);
bool document_is_gzip(const char *bytes, size_t length);
void document_free(struct document *document);

/* Appends a shorter file that parses to the same, but for the manifest lists, statistics and log
 * entries whose paths are keys of `omit`. The current snapshot and the last always stay. */
void document_condense(const struct document *document, const json_t *omit, struct buf *out);

#define PROPERTY_GC "gc.enabled"
#define PROPERTY_KEY "encryption.key-id"
#define PROPERTY_METADATA_PATH "write.metadata.path"
#define PROPERTY_DATA_PATH "write.data.path"
#define PROPERTY_OLD_DATA_PATH "write.folder-storage.path"
#define PROPERTY_OLD_HASHED_PATH "write.object-storage.path"
#define PROPERTY_HASHED "write.object-storage.enabled"
#define PROPERTY_SNAPSHOT_AGE "history.expire.max-snapshot-age-ms"
#define PROPERTY_REF_AGE "history.expire.max-ref-age-ms"
#define PROPERTY_MIN_SNAPSHOTS "history.expire.min-snapshots-to-keep"
#define PROPERTY_LOG_LENGTH "write.metadata.previous-versions-max"
#define PROPERTY_CODEC "write.metadata.compression-codec"
/* The tools that mirror another format's table leave these. */
#define PROPERTY_UNIFORM "delta-version"
#define PROPERTY_XTABLE "XTABLE_METADATA"

/* One of those properties: NULL if it is not set, and "" if it is no text. */
const char *document_property(const struct document *document, const char *name);
/* The property as a number, `otherwise` if it is not set, or NOT_GIVEN if it is something else. */
int64_t document_number(const struct document *document, const char *name, int64_t otherwise);

/* Adds a text for each streaming sink that may look for this snapshot. A later snapshot with the
 * same text takes its place. */
void document_sink_markers(const struct document_snapshot *snapshot, struct strings *out);

/* Adds "FIELD=" for each field of each partition spec. */
void document_partition_folders(const struct document *document, struct strings *out);
