/* table/starrocks/partition.h: all that a partition's metadata and logs say, over all its
 * tablets. Tablets share files, and the flags that say so have been wrong, so a name is only ever
 * judged for the whole root. A "place" is an index into `versions`. */
#pragma once

#include "base/hash.h"
#include "table/folder.h"
#include "table/spans.h"
#include "table/starrocks/floor.h"
#include "table/starrocks/names.h"

/* A file of meta/ or log/. */
struct lake_file {
    const struct object *object;
    struct lake_name name;
    size_t place;      /* of a metadata file's version */
    struct buf digest; /* of a log; empty if it went while the partition was read */
};

/* A file of data/ that some metadata names. It need not exist. */
struct lake_data {
    UT_hash_handle hh;
    struct spans live;
    size_t first_named; /* the first place that names it, as live or as garbage */
    size_t free_from;   /* the lowest floor that does not need it */
    bool current;       /* some tablet's newest visible version reads it */
    char name[];
};

struct partition {
    struct folder meta_folder, log_folder;
    struct lake_file *metas; /* newest first */
    struct lake_file *logs;
    size_t meta_count, log_count;
    struct lake_version *versions; /* oldest first */
    size_t version_count;
    struct lake_data *data; /* by name */
    char *lock;             /* the hold that a lock makes, if there is one */
    bool captured;          /* change data capture is on */
    bool chained;           /* some version names its ancestors */
};

/* ERR_NOT_FOUND if metadata went while it was read, which is worth another try. `out` is the
 * caller's to free even after a failure, and then holds as much as was listed. */
int partition_load(struct format_scan *scan, struct format_table *table, struct partition *out,
                   struct err *err);
void partition_free(struct partition *partition);

/* Lists meta/, and sets *hold, from malloc, if a lock is there. */
int partition_find_lock(const struct format_scan *scan, char **hold, struct err *err);
