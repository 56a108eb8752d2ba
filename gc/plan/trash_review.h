/* gc/plan/trash_review.h: finds the files in the trash that a table turns out to need (safety rule
 * 6). */
#pragma once

#include "gc/plan/survey.h"

/* Reads the manifests that have expired, and the others if a file that is needed is not there. Sets
 * *changed if the table must be judged again. */
int trash_review(struct survey *survey, struct survey_table *table, bool *changed, struct err *err);
/* During a sweep: adds the objects of the expired trash that can bring back a file which is needed
 * now. `record` is NULL for a dropped table. */
void trash_review_name_needed(struct survey *survey, const struct survey_table *table,
                              struct record *record, struct strings *named);
