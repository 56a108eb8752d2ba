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

/* Fails only if the catalog does, or if the work is cancelled: anything else refuses the table.
 * Replaces what `out`, which may be zeroed, held before. */
int reading_run(struct gc *gc, const struct table_place *place, struct record *record,
                const struct reading_terms *terms, struct reading *out, struct err *err);
void reading_free(struct reading *reading);
/* What a reader is told of the table, without any state. */
struct format_scan reading_scan(const struct table_place *place, const struct reading_terms *terms);

/* Whether the record's names are the ones that this policy would give. */
bool reading_fits_policy(const struct record *record, const struct table_place *place,
                         const struct gc_policy *policy);

/* The facts that follow from the rules and the versions; there is no hold or horizon in them. */
struct table_facts reading_facts(const struct rules *rules, const struct record_versions *versions,
                                 int64_t now_ms);

#endif
