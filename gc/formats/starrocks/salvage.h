/* gc/formats/starrocks/salvage.h: reports what can still be read of a partition that is refused,
 * since a table around it may take its files for orphans. */
#ifndef TARN_GC_FORMATS_STARROCKS_SALVAGE_H
#define TARN_GC_FORMATS_STARROCKS_SALVAGE_H

#include "gc/formats/faults.h"

void lake_salvage(struct format_scan *scan, struct faults *faults);

#endif
