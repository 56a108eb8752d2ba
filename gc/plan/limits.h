/* gc/plan/limits.h: what may go, given how far the search for other tables got and which of them
 * could be read (safety rule 5). */
#pragma once

#include "gc/plan/survey.h"

/* Whether the plan would take something for good, which needs a complete search. */
bool limits_plan_erases(const struct survey *survey);
/* After the search: sets the survey's limits. Returns whether any holds a file back. */
bool limits_work_out(struct survey *survey);
/* Puts them into the table's facts. */
void limits_apply(const struct survey *survey, struct survey_table *table);
