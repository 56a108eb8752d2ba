/* table/iceberg/names.h: Iceberg's file names and paths. All pure. */
#pragma once

#include "base/buf.h"
#include "table/role.h"

#include <stdint.h>

#define ICEBERG_FOLDER "metadata/"
#define ICEBERG_HINT "metadata/version-hint.text"

enum iceberg_naming {
    NAMING_NONE,    /* not a metadata file */
    NAMING_PATH,    /* v<N>: taking the name is the commit */
    NAMING_CATALOG, /* <N>-<uuid>: a catalog commits it later, or never */
    NAMING_OTHER,
};

/* What kind of metadata file has this bare name. *number is -1 if it has none. */
enum iceberg_naming iceberg_naming_of(const char *name, int64_t *number);

/* A name for a metadata file that Tarn writes. The caller frees it. */
char *iceberg_own_name(enum iceberg_naming naming, int64_t number, bool gzip);
/* Whether it is such a name, and a catalog was to commit the file. */
bool iceberg_is_own_name(const char *name);

/* The format's data_names and log_role(). */
extern const char *const iceberg_data_names[];
enum key_role iceberg_log_role(const char *path);

/* Whether the number is the time of an export, as BigQuery makes them. The table's real commits
 * are then elsewhere. */
bool iceberg_is_export(int64_t number);

/* What follows `location` and a '/' in `uri`, or NULL. Nothing is decoded or folded. A side without
 * a scheme, or with "file:", stands for the engine's default file system, and matches any. */
const char *iceberg_path_below(const char *location, const char *uri);

/* Whether Iceberg's own cleaning passes over this path: some part of it starts with '.' or '_', and
 * not with one of `visible`, which are "FIELD=" for the table's partition fields. */
bool iceberg_is_hidden(const char *path, const struct strings *visible);
