/* gc/delete/sweep.h: hands one table's plan to the deleter, and keeps it true meanwhile. */
#pragma once

#include "gc/delete/job.h"
#include "gc/plan/survey.h"

/* Several tables of a survey can be swept at once. It waits for any other sweep of the same table.
 * `terms` and `gone` may be NULL. The result is whole even after a failure, and the caller's. */
int sweep_table(struct survey *survey, struct survey_table *table, const struct delete_terms *terms,
                gc_file_fn gone, void *context, struct delete_result *out, struct err *err);
