/* gc/plan/outlying.h: a table's files that lie in no table's folder, as under Iceberg's
 * write.data.path. They are never deleted, but they are part of its size. */
#pragma once

#include "gc/plan/survey.h"

/* After judge_unowned(): moves each listed one that a current version reads from the unmanaged
 * files to the live ones of the first table that does. */
int outlying_count(struct survey *survey, struct err *err);
