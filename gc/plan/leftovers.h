/* gc/plan/leftovers.h: the files that go only on request (safety rule 11): the expired part of a
 * log, and the temporary folders of jobs that have died. */
#pragma once

#include "gc/plan/survey.h"

/* Gets each listed object, folder markers too. */
void leftovers_note_job(struct survey *survey, const struct object *object);
/* Once the tables are known: adds one with ROLE_JOB for each job's folder that lies in none. */
void leftovers_add_jobs(struct survey *survey);
void leftovers_free(struct survey *survey);

/* Sets the table's `cleanup`. `oldest_kept` is the oldest version whose log must stay. */
void leftovers_plan_log(struct survey *survey, struct survey_table *table, struct record *record,
                        int64_t oldest_kept);
void leftovers_free_table(struct survey_table *table);

/* What the file is, of the kinds in `reclaim`. `name` is its format's verdict. */
struct leftover leftover_of(const struct survey *survey, const struct survey_table *table,
                            const struct object *object, enum name_class name, unsigned reclaim);
/* For a file that goes as part of a job's folder. */
void leftovers_note_planned(struct survey_table *table, const char *key);
/* Lists those folders again. Sets *reason, from malloc, if a job has written to one since. */
int leftovers_check_jobs(const struct survey *survey, const struct survey_table *table,
                         char **reason, struct err *err);
/* The versions that open again only once every file of this clean-up is back. */
struct gc_span leftovers_log_versions(const struct survey_table *table);
