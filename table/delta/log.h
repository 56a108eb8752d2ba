/* table/delta/log.h: what a listing of `_delta_log/` shows, before any file is read. */
#pragma once

#include "table/format.h"

#define DELTA_LOG_FOLDER "_delta_log/"

enum delta_file_kind {
    FILE_OTHER,
    FILE_COMMIT,
    FILE_CHECKPOINT,
    FILE_CHECKSUM,
    FILE_COMPACTED, /* read only for salvage; its version is the last that it covers */
    FILE_SIDECAR,
    FILE_DRAFT, /* a commit before it has its place in the log */
};

struct delta_name {
    enum delta_file_kind kind;
    int64_t version;     /* FORMAT_UNSET for a sidecar, and for a draft that does not say */
    int64_t part, parts; /* of a checkpoint; 1 and 1 if it has no others */
    bool v2;             /* a checkpoint named by a UUID */
};

/* `name` is relative to the log's folder. Pure. */
struct delta_name delta_parse_name(const char *name);

struct delta_file {
    struct object object;
    const char *name; /* in the key, after the log's folder */
    struct delta_name is;
};

/* A version that has a commit, a complete checkpoint, or both. */
struct delta_version {
    int64_t number;
    const struct delta_file *commit, *checksum; /* each may be NULL */
    const struct delta_file *checkpoint;        /* its parts in order, or NULL */
};

/* `{0}` is an empty one. */
struct delta_log {
    struct delta_file *files; /* sidecars first, then by version */
    size_t file_count;
    struct delta_file *drafts; /* only those that may yet become commits; not among `files` */
    size_t draft_count;
    struct delta_version *versions; /* in order */
    size_t version_count;
    size_t key_count;      /* of every kind */
    bool exists;           /* the folder holds anything at all */
    bool empty_checkpoint; /* one was passed over, as Spark does */
    char *not_a_file;      /* a log file's name that is a link or the like, or NULL */
};

int delta_log_list(struct delta_log *out, struct store *store, enum store_priority priority,
                   const char *root, struct err *err);
void delta_log_free(struct delta_log *log);

/* Fails, with the reason, unless the newest version is certain and can be rebuilt. */
int delta_log_check(const struct delta_log *log, struct err *err);
/* The newest version that has a checkpoint, or FORMAT_UNSET. */
int64_t delta_log_last_checkpoint(const struct delta_log *log);
const struct delta_file *delta_log_sidecar(const struct delta_log *log, const char *name);

/* Changes when the file is written again, even with the same bytes. */
uint64_t delta_file_fingerprint(const struct delta_file *file);

/* For delta_tip_moved(). That of a refused table moves with any change, which may be the repair. */
char *delta_log_tip(const struct delta_log *log, bool refused);
int delta_tip_moved(struct store *store, enum store_priority priority, const char *root,
                    const char *tip, bool *moved, struct err *err);
