/* gc/survey/users.h: tables that are known to use a survey's files. A note of each lies in the
 * `_tarn/` of the table that it uses, so that every host finds it, with or without a catalog
 * (safety rule 7). */
#ifndef TARN_GC_SURVEY_USERS_H
#define TARN_GC_SURVEY_USERS_H

#include "gc/survey/survey.h"

/* Whether the catalog of another store knows of any. It makes no request. */
bool users_known_elsewhere(struct survey *survey);
/* Reads the notes, and makes a holder of each table that they or another catalog name. */
int users_add_holders(struct survey *survey, struct err *err);
/* Once the holders are up to date: holds each table of which it is not known what a user needs. */
void users_hold_tables(struct survey *survey);
/* Writes the table's new notes, and removes those that no longer hold. */
int users_write_notes(struct survey *survey, const struct survey_table *table, struct err *err);
void users_free(struct survey *survey);

#endif
