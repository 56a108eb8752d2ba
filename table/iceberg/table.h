/* table/iceberg/table.h: one read of an Iceberg table, shared by the steps that make it.
 *
 * The "head" is the metadata file that the locator names, or else the one with the highest number.
 * A "need" is a reason to keep a file. Needs flow one way: from metadata files to snapshots, to
 * manifests, to data files. Each of those is read once, whatever shares it.
 * A refusal does not end the reading, since a refused table still protects what it names. */
#pragma once

#include "base/hash.h"
#include "table/folder.h"
#include "table/iceberg/deletes.h"
#include "table/iceberg/layout.h"
#include "table/iceberg/names.h"
#include "table/spans.h"

/* Many manifests can name one file, so its needs are joined in memory, this many at a time. */
enum { FILES_PER_ROUND = 200000 };

/* Why something is kept. */
struct need {
    struct spans read_by; /* the versions whose current snapshot reaches it */
    int64_t last_version; /* the newest that reaches it at all */
    int64_t dropped_ms;   /* when that version was replaced; FORMAT_OPEN if it has not been */
    bool committed;       /* a metadata file that was once current reaches it */
    bool listed;          /* the head reaches it ... */
    bool current;         /* ... through its current snapshot */
    bool unexpired;       /* ... and still would after the owner's next expiry */
};

struct table_file {
    UT_hash_handle hh;
    struct need need;
    struct placement placement; /* of a data file */
    /* For metadata of a table that lies elsewhere than it says: the file that its path addresses.
     */
    const struct table_file *original;
    uint64_t size;
    enum ref_kind kind;
    char name[];
};

struct snapshot {
    UT_hash_handle hh;
    char *identity; /* its paths: a commit that is tried again keeps the id and changes the list */
    char *list;     /* a path, or NULL if it has `manifests` */
    struct strings manifests;
    int64_t promised_files;
    struct need need;
    bool in_parent; /* the file that an unproven head was made from lists it */
    /* The earliest that its own time and those of the files that list it allow. */
    int64_t time_ms;
    bool adds_data;
    char *sink;                            /* the streaming job that made it, or NULL */
    const struct metadata_file *listed_by; /* the highest that does */
    /* If set, this is no snapshot yet, but the manifest of one that Flink has still to commit. */
    const struct object *checkpoint;
};

struct metadata_file {
    const struct object *object;
    enum iceberg_naming naming;
    int64_t number;
    size_t place; /* of its number in `numbers` */
};

struct table {
    struct format_scan *scan;
    struct format_table *out;
    struct folder folder;
    struct metadata_file *metadata; /* the head, then the others, highest first */
    size_t metadata_count;
    bool located;     /* the locator chose the head */
    bool renumbered;  /* the numbers are places in its log, since some names have none */
    bool is_away;     /* the locator leads to another folder than metadata/ */
    int64_t *numbers; /* each once, lowest first */
    size_t number_count;

    struct iceberg_layout *layout;  /* belongs to `out` */
    char *location;                 /* the head's */
    bool misplaced;                 /* that is no address of the root */
    bool relative;                  /* its format version has relative paths */
    struct snapshot *snapshots;     /* by identity */
    struct table_file *files;       /* by name */
    struct strings earlier_folders; /* of metadata outside the root that its logs name */
    struct deletes deletes;
    struct buf name, elsewhere; /* for table_resolve() */

    bool damaged;       /* some manifests may be reached only through what could not be read */
    bool undecoded;     /* it has metadata that is sound, but that Tarn cannot read */
    char *other_folder; /* the prefix of a second metadata folder, or NULL */
    struct err denial;  /* of the first file that the store kept back */
    unsigned denials;
};

/* The steps, in order. ERR_NOT_FOUND means that metadata went meanwhile, and is worth another try.
 */
int table_list(struct table *table, struct err *err);
/* Numbers the files by the located head's log, if their names do not. */
int table_renumber(struct table *table, struct err *err);
int table_read_history(struct table *table, struct err *err);
void table_weigh_writers(struct table *table);
int table_read_snapshots(struct table *table, struct err *err);
int table_salvage(struct table *table, struct err *err);
/* Reports the files of that kind and the kinds before it, and forgets them. */
void table_report(struct table *table, enum ref_kind last_kind);
void table_free(struct table *table);

/* Sorts the metadata files from this index on, and works out `numbers`. */
void table_sort_metadata(struct table *table, size_t from);

/* The first reason stays. */
__attribute__((format(printf, 2, 3))) void table_refuse(struct table *table, const char *fmt, ...);
/* Notes what a fault in one file means for the files that it may name. Fails if the store has kept
 * so many back that reading on is of no use. */
int table_note_unread(struct table *table, const struct err *fault, struct err *err);
/* Refuses, for an unproven head that no longer reaches a file which exists. */
void table_refuse_expiry(struct table *table, const char *name);
/* Something that cannot be read any more may have needed any file until then. */
void table_raise_horizon(struct table *table, int64_t time_ms);

void need_merge(struct need *into, const struct need *from);

/* Finds it, or adds it with nothing else set. */
struct snapshot *table_snapshot(struct table *table, const char *identity);

/* The name for a path in the metadata. It lasts until the next call. */
const char *table_resolve(struct table *table, const char *path);
/* Adds a need to the file that has this name, or that this path resolves to. */
struct table_file *table_need_name(struct table *table, const char *name, enum ref_kind kind,
                                   const struct need *need);
struct table_file *table_need_path(struct table *table, const char *path, enum ref_kind kind,
                                   const struct need *need);

/* The name as people should see it: relative to the root if it is inside. */
const char *table_show(const struct table *table, const char *name);
bool table_holds(const struct table *table, const char *name);
/* The file in the metadata folder that has the same bare name, or NULL. */
const struct object *table_namesake(const struct table *table, const char *name);
/* Refuses the table if the head names metadata by a path at which there is none, while a file of
 * that name looks unreferenced. */
void table_check_namesakes(struct table *table);
/* Looks a file up now. `out` is the caller's to free; its key is NULL if there is no such file. */
int table_locate(struct table *table, const struct table_file *file, struct object *out,
                 struct err *err);
