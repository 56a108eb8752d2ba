/* gc/plan/missing.h: files that a table's current version names and the listing lacks. Either a
 * commit is newer than the listing, or the table is broken (safety rule 1). */
#pragma once

#include "gc/plan/survey.h"

/* Asks the store for each, adds those that are there to the listing, and judges the table again.
 * Afterwards `missing` holds only files that were not there while the table named them. */
int missing_confirm(struct survey *survey, struct survey_table *table, struct err *err);
/* Refuses the table unless the trash can put all of them back. Returns whether it did. */
bool missing_refuse(const struct survey *survey, struct survey_table *table);
