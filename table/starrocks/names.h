/* table/starrocks/names.h: what a file's name says in a StarRocks partition. All pure. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum lake_kind {
    LAKE_UNKNOWN,
    LAKE_NEW_FORM,        /* starts and ends like metadata or a log, but is none of these */
    LAKE_SCHEMA,          /* SCHEMA_<id> */
    LAKE_DATA,            /* data/[<txn>_]<uuid>.<extension> */
    LAKE_TABLET,          /* meta/<tablet>_<version>.meta */
    LAKE_FIRST_VERSION,   /* meta/<0>_<1>.meta: version 1 of every tablet, and no bundle */
    LAKE_BUNDLE,          /* meta/<0>_<version>.meta */
    LAKE_LOCK,            /* meta/<anything>.lock */
    LAKE_LOG,             /* log/<tablet>_<txn>[_<load id>].log */
    LAKE_COMBINED_LOG,    /* log/<txn>.logs */
    LAKE_REPLICATION_LOG, /* log/<tablet>_<txn>.slog */
    LAKE_VERSION_LOG,     /* log/<tablet>_<version>.vlog */
};

#define LAKE_NO_ID INT64_C(-1)

struct lake_name {
    enum lake_kind kind;
    int64_t tablet, version, txn; /* each may be LAKE_NO_ID */
    size_t stem_length;           /* of a vector index: the path's part that is its segment's */
};

/* `path` is relative to the partition's root. */
struct lake_name lake_name_of(const char *path);

/* The transaction that a data file's bare name starts with, or LAKE_NO_ID. */
int64_t lake_txn_of(const char *name);

/* The length of the data file's bare name that the text starts with, or 0. */
size_t lake_data_name_length(const char *text);
