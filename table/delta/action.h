/* table/delta/action.h: what a vacuum needs of a Delta action, from JSON or from Parquet. */
#pragma once

#include "base/buf.h"
#include "base/codec/json_scan.h"
#include "base/codec/parquet.h"

enum {
    DELTA_MAX_LINE = 64 << 20, /* one action as JSON; a wide table's schema is the longest */
    DELTA_MAX_TEXT = 1 << 20,  /* a path, an inline deletion vector, a name, a property */
    DELTA_MAX_NAMES = 1000,    /* features, or partition columns */
};

#define DELTA_ABSENT INT64_MIN

enum delta_action_kind {
    ACTION_ADD,
    ACTION_REMOVE,
    ACTION_CDC,
    ACTION_SIDECAR,
    ACTION_PROTOCOL,
    ACTION_METADATA,
    ACTION_COMMIT_INFO,
    ACTION_TXN,
    ACTION_CHECKPOINT_METADATA,
};

/* The table properties that matter to a vacuum. */
enum delta_property {
    PROPERTY_RETENTION,
    PROPERTY_MIRRORS,
    PROPERTY_COLUMN_MAPPING,
    PROPERTY_RANDOM_PREFIXES,
    PROPERTY_PREFIX_LENGTH,
    PROPERTY_TXN_RETENTION,
    PROPERTY_LOG_RETENTION,
    PROPERTY_LOG_CLEANUP,
    PROPERTY_PROTECTED_BEFORE,
    PROPERTY_COUNT,
};

struct delta_vector {
    const char *storage; /* NULL if the action has no deletion vector */
    const char *text;    /* pathOrInlineDv */
    int64_t offset;
};

/* Text that is absent is NULL, and a number that is absent is DELTA_ABSENT. All is borrowed. */
struct delta_action {
    enum delta_action_kind kind;
    /* add, remove, cdc, sidecar */
    const char *path;
    int64_t size, deletion_ms;
    struct delta_vector vector;
    bool same_data; /* dataChange is false; known only from JSON */
    /* protocol; `names` holds both lists of features */
    int64_t reader_version, writer_version;
    struct strings names;
    /* metaData; `names` holds the partition columns. The `id` of a txn is its appId. */
    const char *id, *properties[PROPERTY_COUNT];
    /* commitInfo; `time_ms` is also a txn's lastUpdated, and in JSON a file's modificationTime */
    int64_t time_ms, in_commit_ms;
    const char *operation;
    /* checkpointMetadata, txn */
    int64_t version;
};

/* A time from the log, or 0 if it is absent. It is cut to what can be counted on from. */
int64_t delta_time(int64_t ms);

/* Gets each action that matters, in the order of the file. */
struct delta_sink {
    int (*take)(void *context, const struct delta_action *action, struct err *err);
    void *context;
};

/* Parses a JSON log file as its bytes come. Starts zeroed but for `sink`. The protocol puts one
 * object on each line, but engines take any white space within and between them, and so does this.
 */
struct delta_lines {
    struct delta_sink sink;
    uint64_t action_count; /* of every kind, known or not */
    uint64_t lines_ended;  /* before the object in hand */
    struct json_frame frame;
    struct buf unfinished;
    struct buf texts[1 + PROPERTY_COUNT];
};

int delta_lines_feed(struct delta_lines *lines, const char *bytes, size_t length, struct err *err);
/* A file that ends inside an object, or has no action, is ERR_CORRUPT. */
int delta_lines_end(struct delta_lines *lines, struct err *err);
void delta_lines_free(struct delta_lines *lines);

/* Parses a Parquet checkpoint, or a part or sidecar of one. */
int delta_read_parquet(const struct parquet_input *input, struct delta_sink sink, struct err *err);
/* Fails for a small file that claims billions of empty rows. */
int delta_check_row_count(const struct parquet_reader *reader, uint64_t size, struct err *err);

/* For the two parsers. */

/* The name of each kind in a log file. */
extern const char *const delta_action_names[ACTION_CHECKPOINT_METADATA + 1];

extern const char *const delta_property_names[PROPERTY_COUNT];
struct delta_action delta_action_of(enum delta_action_kind kind);
/* PROPERTY_COUNT if it does not matter to a vacuum. */
enum delta_property delta_property_named(const char *key);
/* Checks the action, gives it to the sink, and frees its `names`. */
int delta_action_deliver(struct delta_action *action, struct delta_sink sink, struct err *err);
