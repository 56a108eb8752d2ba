/* gc/plan/checks.h: reasons to leave a table alone that its own reader cannot see. */
#pragma once

#include "gc/plan/survey.h"

/* Refuses the tables that do not tolerate the others around them. */
void checks_surroundings(struct survey *survey);

/* Checks the policy against the tables, if the terms ask for that. Sets *changed, which may be
 * NULL, if it refused one. */
int checks_policy(struct survey *survey, bool *changed, struct err *err);

/* Refuses the table if a local link stands for its metadata, or for a file that it needs. */
void checks_links(const struct survey *survey, struct survey_table *table, struct record *record);

/* When the last hold on the table at this root ends, or 0 if none is in force. */
int64_t checks_undelete_hold(const struct survey *survey, const char *root);
/* Until when nothing may go from the table, as in struct table_facts. Adds the reasons to `notes`.
 */
int64_t checks_holds(const struct survey *survey, const struct survey_table *table,
                     struct strings *notes);

/* To be called before each step that takes something from the table. Asks the store for its rules
 * and the holds beside them, and sets *reason, from malloc, if they or a reloaded configuration may
 * keep more than the plan did. Fails if they cannot be read. */
int checks_rules_again(const struct survey *survey, const struct survey_table *table, char **reason,
                       struct err *err);
