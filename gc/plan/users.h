/* gc/plan/users.h: tables that are known to use a survey's files. A note of each lies in the
 * `_tarn/` of the table that it uses, so that every host finds it, with or without an index
 * (safety rule 7). */
#pragma once

#include "gc/plan/survey.h"

/* Whether the index of another store knows of any. It makes no request. */
bool users_known_elsewhere(struct survey *survey);
/* Reads the notes, and makes a referrer of each table that they or another index name. */
int users_add_referrers(struct survey *survey, struct err *err);
/* Once the referrers are up to date: holds each table of which it is not known what a user needs.
 */
void users_hold_tables(struct survey *survey);

/* The notes that a table lacks, and those that no longer hold. The caller frees the lists. */
struct note_plan {
    struct strings keys, texts, users; /* of the new notes, in step */
    struct strings spent;
};

void users_plan_notes(struct survey *survey, const struct survey_table *table,
                      struct note_plan *out);
void users_free(struct survey *survey);
