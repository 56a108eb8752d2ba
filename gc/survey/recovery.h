/* gc/survey/recovery.h: finds the files in the trash that a table turns out to need, and puts them
 * back (safety rule 6). */
#ifndef TARN_GC_SURVEY_RECOVERY_H
#define TARN_GC_SURVEY_RECOVERY_H

#include "gc/survey/survey.h"

/* Reads the manifests that have expired, and the others if a file that is needed is not there. Sets
 * *changed if the table must be judged again. */
int recovery_review(struct survey *survey, struct survey_table *table, bool *changed,
                    struct err *err);
/* Puts back what the review found, and adds it to *done. It goes on past a file that fails. */
int recovery_put_back(struct survey *survey, struct survey_table *table, struct gc_tally *done,
                      struct err *err);
/* During a sweep: adds the objects of the expired trash that can bring back a file which is needed
 * now. `record` is NULL for a dropped table. */
void recovery_name_needed(struct survey *survey, const struct survey_table *table,
                          struct record *record, struct strings *named);

#endif
