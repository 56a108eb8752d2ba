/* gc/survey/reading.h: runs a format's reader on one table, and brings its record up to date. */
#ifndef TARN_GC_SURVEY_READING_H
#define TARN_GC_SURVEY_READING_H

#include "gc/classify.h"
#include "gc/core.h"
#include "gc/rules.h"
#include "gc/survey/inventory.h"

struct reading_terms {
    const struct gc_policy *policy;
    int64_t now_ms;
    struct inventory *listing; /* of the whole table, or NULL */
    struct work *work;
};

struct reading {
    const struct format *format;
    struct format_table table;
    struct err failure;            /* of the store, which is then the reason for the refusal */
    struct record_numbers numbers; /* as this read left them */
};

/* How much is known of the files that a table references. */
enum standing {
    STANDING_READ,      /* all */
    STANDING_GONE,      /* it is no table */
    STANDING_REFUSED,   /* all that anyone could read */
    STANDING_UNDECODED, /* from here on, it may reference files that Tarn does not know of */
    STANDING_WITHHELD,  /* the store would not give it */
    STANDING_FAILED,    /* likewise, but that may pass at any moment */
};

enum standing reading_standing(const struct reading *reading);

/* Makes the record as it was at `since_us` or later: by what this process has seen, by the tip, or
 * by a read. *why gets the reason if it was read and refused. Fails as reading_run() does. */
int reading_refresh(struct gc *gc, const struct table_place *place, struct record *record,
                    const struct reading_terms *terms, int64_t since_us, enum standing *out,
                    struct err *why, struct err *err);

/* Fails only if the catalog does, or if the work is cancelled: anything else refuses the table.
 * Replaces what `out`, which may be zeroed, held before. */
int reading_run(struct gc *gc, const struct table_place *place, struct record *record,
                const struct reading_terms *terms, struct reading *out, struct err *err);
void reading_free(struct reading *reading);
/* What a reader is told of the table, without any state. */
struct format_scan reading_scan(const struct table_place *place, const struct reading_terms *terms);

/* The facts that follow from the rules and the versions; there is no hold or horizon in them. */
struct table_facts reading_facts(const struct rules *rules, const struct record_versions *versions,
                                 int64_t now_ms);

#endif
