/* table/iceberg/added.h: the files that a new metadata file leads to through its new snapshots. */
#pragma once

#include "table/format.h"

/* The format's list_added(). */
int iceberg_list_added(struct format_commit *commit, struct err *err);
