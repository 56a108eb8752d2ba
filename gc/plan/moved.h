/* gc/plan/moved.h: tables that have gone on in another folder, as Trino's CREATE OR REPLACE leaves
 * them. The earlier folder still looks like a table, but is only a part of the later one. */
#pragma once

#include "gc/plan/survey.h"

/* Gives each earlier folder its `successor`, and refuses it, so that nothing is deleted there. */
void moved_find(struct survey *survey);
/* For a file in an earlier folder, by the successor's record. */
struct verdict moved_judge(const struct survey_table *successor, struct record *record,
                           const struct object *object);
