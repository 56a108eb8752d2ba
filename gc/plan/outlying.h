/* gc/plan/outlying.h: a table's files that lie in no table's folder, as under Iceberg's
 * write.data.path. They are never deleted, but they are part of its size. */
#pragma once

#include "gc/plan/survey.h"

/* Before judge_unowned(): counts each listed one that a current version reads as a live file of the
 * first table that does, and adds it to the survey's `outlying`. */
int outlying_count(struct survey *survey, struct err *err);
