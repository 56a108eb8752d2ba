/* table/starrocks/salvage.h: reports what can still be read of a partition that is refused,
 * since a table around it may take its files for orphans. */
#pragma once

#include "table/faults.h"

void lake_salvage(struct format_scan *scan, struct faults *faults);
