/* gc/report/inspect.h: what history, why and the views share. */
#pragma once

#include "gc/report/recent.h"
#include "gc/report/report.h"

/* ERR_UNSUPPORTED, with the reason, unless the table's files are classified by its references. */
int inspect_check_understood(const struct survey_table *table, struct err *err);

typedef int (*record_fn)(void *context, struct survey *survey, const struct survey_table *table,
                         struct record *record, struct err *err);

/* Gives use() the record of the table at that root; ERR_NOT_FOUND if there is no table. If the
 * index turns out to be damaged, use() is called again. */
int inspect_record(struct survey *survey, const char *root, record_fn use, void *context,
                   struct err *err);

struct version_spans {
    struct gc_span *items; /* in order, and none touches another */
    size_t count, capacity;
};

/* The versions up to `current` that read the file as one of the kinds up to `last_kind`. Replaces
 * the content of `out`. */
void inspect_spans(const struct ref_group *refs, enum ref_kind last_kind, int64_t current,
                   struct version_spans *out);

bool inspect_in_gap(const struct format_table *table, int64_t version);
