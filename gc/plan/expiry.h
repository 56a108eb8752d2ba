/* gc/plan/expiry.h: whether a table's snapshots may be expired, and what that would free. */
#pragma once

#include "gc/plan/judge.h"

/* Whether Tarn could commit an expiry to the table now, if it were asked to. */
bool expiry_is_possible(const struct survey *survey, const struct survey_table *table);
/* Whether it is also asked to, and something is due. */
bool expiry_is_planned(const struct survey *survey, const struct survey_table *table);
/* What the commit must leave. */
struct expiry_terms expiry_terms_of(const struct survey_table *table);

/* Whether the file would go in the end, once the expiry that is due had been committed. */
bool expiry_would_free(const struct judge_context *judge, const struct object *object);
/* Puts the plan into the table's report, or the reason that there is none. */
void expiry_report(const struct survey *survey, struct survey_table *table);
