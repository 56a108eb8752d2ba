/* gc/delete/put_back.h: brings back the trashed files that a table needs (safety rule 6). */
#pragma once

#include "gc/plan/survey.h"

/* survey_run() for a vacuum or a pass that may restore: it puts back what a table needs from the
 * trash, and then surveys again. The reports tell what was put back. A table for which that failed
 * has nothing planned, and the first such failure goes to *trouble. */
int survey_and_put_back(struct gc *gc, const char *prefix, const struct survey_terms *terms,
                        struct survey **out, struct err *trouble, struct err *err);
