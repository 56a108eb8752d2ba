/* gc/delete/expire.h: commits a table's planned expiry (safety rules 10 and 11). It deletes none of
 * the table's files: later passes find them unreferenced. */
#pragma once

#include "gc/delete/job.h"
#include "gc/plan/survey.h"

/* Does nothing unless an expiry is planned. Notes what it did in the table's report, and sets *end
 * if it had to leave the expiry for later. `terms` may be NULL. */
int expire_table(struct survey *survey, struct survey_table *table,
                 const struct delete_terms *terms, enum delete_end *end, struct err *err);
/* Fills the report as that would, for a dry run. */
void expire_foretell(const struct survey *survey, struct survey_table *table);
