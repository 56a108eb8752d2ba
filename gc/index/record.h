/* gc/index/record.h: what the index holds about one table. An open record holds the table's
 * lock, so a thread opens one at a time. Failures stick, as in db.h: call record_check(). */
#pragma once

#include "gc/index/index.h"
#include "gc/model/tables.h"

/* As `first`: a read that was refused named the file. It is kept until a read succeeds. */
#define REF_PROVISIONAL INT64_C(-2)

/* Only int64_t, in the order of the columns. */
struct record_numbers {
    int64_t version, first_version, retention_ms;
    int64_t ref_count, ref_sum;     /* equal sums mean equal references */
    int64_t outside_sum;            /* of those that lie outside the root */
    int64_t open_data, provisional; /* counts */
    int64_t lineage;                /* changes when a reader that keeps state has to start again */
    int64_t addresses; /* the fingerprint of the address book, if any name depends on it; or 0 */
    int64_t story;     /* a digest of the last reports, if they were the whole story; or 0 */
};

struct record {
    struct ref_index *index;
    struct db *db;
    int lock;
    const char *store, *root, *format;
    int64_t id; /* 0 until it is first saved */
    struct record_numbers numbers;
    char *tip;        /* or NULL */
    struct buf state; /* the reader's */
};

/* Borrows the names. The record is to be closed even after a failure. */
int record_open(struct record *record, struct ref_index *index, const char *store, const char *root,
                const char *format, struct work *work, struct err *err);
void record_close(struct record *record);
int record_check(const struct record *record, struct err *err);
/* Writes the fields. */
void record_save(struct record *record);
/* Takes the table out of the index. */
void record_forget(struct record *record);

bool record_memo_get(struct record *record, const struct object *object, struct buf *out);
void record_memo_put(struct record *record, const struct object *object, const void *bytes,
                     size_t length);

struct record_versions {
    struct format_version *items; /* oldest first; `replaced_ms` is never 0 */
    size_t count;
};

/* Those from `first` to `last`, which is taken as the current one. */
void record_versions(struct record *record, int64_t first, int64_t last,
                     struct record_versions *out);
void record_versions_free(struct record_versions *versions);

/* The references to one name. They have neither name nor identity. */
struct ref_group {
    struct buf name;
    struct format_ref *refs;
    size_t count, capacity;
};

/* Appends a copy of the reference and its reason. */
void ref_group_add(struct ref_group *group, const struct format_ref *ref);
/* The size that the latest reference to it as a data file gives, or 0. */
uint64_t ref_group_data_size(const struct ref_group *group);
/* Whether that version reads it as a data file. */
bool ref_group_is_data_of(const struct ref_group *refs, int64_t version);
void ref_group_clear(struct ref_group *group);
void ref_group_free(struct ref_group *group);

/* What a row adds to its table's sums. */
uint64_t ref_hash(const struct format_ref *ref);
/* From a query whose columns, from `column` on, are REF_COLUMNS. It borrows from the row. */
#define REF_COLUMNS "name, identity, first, last, dropped_ms, kind, size, tentative, reason"
struct format_ref ref_from_row(sqlite3_stmt *row, int column);

/* Replaces the content of `out`. */
void record_refs_of(struct record *record, const char *name, struct ref_group *out);

enum ref_range {
    REFS_ALL,     /* checked against the table's sum, once the cursor has reached the end */
    REFS_OUTSIDE, /* likewise */
    REFS_UNDER,   /* those that start with a prefix; not checked */
};

/* Gives names in order. A record has one open cursor at a time. */
struct ref_cursor {
    struct ref_group group; /* the current one */
    struct record *record;
    sqlite3_stmt *query;
    enum ref_range range;
    char *end;
    bool has_row;
    uint64_t sum;
};

/* `prefix` is only for REFS_UNDER, and is borrowed. */
void ref_cursor_open(struct ref_cursor *cursor, struct record *record, enum ref_range range,
                     const char *prefix);
bool ref_cursor_next(struct ref_cursor *cursor);
void ref_cursor_close(struct ref_cursor *cursor);

/* For the journal: rows change only through these two, which keep the numbers right. */
void record_insert_ref(struct record *record, const struct format_ref *ref);
void record_delete_ref(struct record *record, const struct format_ref *ref);
/* Forgets every reference to these names. */
void record_prune(struct record *record, const struct strings *names);

/* The tables of that store at or under the prefix; or only those that reference files outside their
 * roots. */
int record_list(struct ref_index *index, const char *store, const char *prefix, bool only_reaching,
                struct known_tables *out, struct err *err);
