/* gc/index/table_read.h: runs a format's reader on one table, and brings its record up to date. */
#pragma once

#include "gc/index/inventory.h"
#include "gc/index/record.h"
#include "gc/model/context.h"

int gc_open_record(struct gc *gc, const struct table_place *place, struct work *work,
                   struct record *record, struct err *err);
/* For a table that has gone. */
int gc_forget_record(struct gc *gc, struct record *record, const struct work *work,
                     struct err *err);

struct read_terms {
    const struct gc_policy *policy;
    int64_t now_ms;
    struct inventory *listing; /* of the whole table, or NULL */
    struct work *work;
};

struct table_read {
    const struct format *format;
    struct format_table table;
    struct err failure;            /* of the store, which is then the reason for the refusal */
    struct record_numbers numbers; /* as this read left them */
};

/* How much is known of the files that a table references. */
enum read_status {
    READ_WHOLE,     /* all */
    READ_GONE,      /* it is no table */
    READ_REFUSED,   /* all that anyone could read */
    READ_UNDECODED, /* from here on, it may reference files that Tarn does not know of */
    READ_WITHHELD,  /* the store would not give it */
    READ_FAILED,    /* likewise, but that may pass at any moment */
};

enum read_status table_read_status(const struct table_read *read);

/* Makes the record as it was at `since_us` or later: by what this process has seen, by the tip, or
 * by a read. *why gets the reason if it was read and refused. Fails as table_read_run() does. */
int table_read_refresh(struct gc *gc, const struct table_place *place, struct record *record,
                       const struct read_terms *terms, int64_t since_us, enum read_status *out,
                       struct err *why, struct err *err);

/* Fails only if the index does, or if the work is cancelled: anything else refuses the table.
 * Replaces what `out`, which may be zeroed, held before. */
int table_read_run(struct gc *gc, const struct table_place *place, struct record *record,
                   const struct read_terms *terms, struct table_read *out, struct err *err);
void table_read_free(struct table_read *read);

/* Whether, when it was last read, nothing in the table's root led to its metadata. */
bool table_needs_catalog(const struct record *record);

enum tip_look {
    TIP_QUICK,   /* where a catalog has the table, only that is asked */
    TIP_CAREFUL, /* the folder too, which shows a commit under way */
};

/* Whether the table has changed since the read that gave `tip`, by its catalog and its format. */
int table_tip_moved(struct gc *gc, const struct table_place *place, const struct read_terms *terms,
                    const char *tip, enum tip_look look, bool *moved, struct err *err);
/* What a reader is told of the table, without any state. */
struct format_scan table_read_scan(const struct table_place *place, const struct read_terms *terms);
/* The addresses by which tables under `root` know the source's store. The caller frees it. */
void table_address_book(struct address_book *book, const struct source *source, const char *root,
                        const struct gc_policy *policy);
