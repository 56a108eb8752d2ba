/* gc/survey/sweep.h: hands one table's plan to the deleter, and keeps it true meanwhile. */
#ifndef TARN_GC_SURVEY_SWEEP_H
#define TARN_GC_SURVEY_SWEEP_H

#include "gc/survey/survey.h"

/* survey_run() for a vacuum or a pass that may restore: it puts back what a table needs from the
 * trash, and then surveys again. The reports tell what was put back. A table for which that failed
 * has nothing doomed, and the first such failure goes to *trouble. */
int sweep_prepare(struct gc *gc, const char *prefix, const struct survey_terms *terms,
                  struct survey **out, struct err *trouble, struct err *err);

/* Several tables of a survey can be swept at once. It waits for any other sweep of the same table.
 * `terms` and `gone` may be NULL. The result is whole even after a failure, and the caller's. */
int sweep_table(struct survey *survey, struct survey_table *table, const struct delete_terms *terms,
                gc_file_fn gone, void *context, struct delete_result *out, struct err *err);

#endif
