/* table/starrocks/report.h: applies the floor to each file of a partition. */
#pragma once

#include "table/starrocks/partition.h"

/* Reports every version and reference, and sets what of `out` follows from them. The partition has
 * at least one version. */
void partition_report(struct format_scan *scan, const struct partition *partition,
                      struct format_table *out);

/* The format's judge_name() and free_detail(), for the detail that partition_report() sets. */
struct name_verdict partition_judge_name(const struct format_table *table, const char *path,
                                         bool orphans_asked);
void partition_free_detail(void *detail);
