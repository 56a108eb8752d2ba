/* gc/report/trend.h: a table's size over time, from the index and the listing alone. */
#pragma once

#include "gc/plan/survey.h"

/* Fills the `trend` of the report of each table that is understood. */
int trends_fill(struct survey *survey, struct gc_report *report, struct err *err);
