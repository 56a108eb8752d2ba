/* table/starrocks/surroundings.h: what the folders above a partition say about it. They are
 * looked at even where they lie outside the SOURCE; only names are listed there. */
#pragma once

#include "table/format.h"

/* Whether the root is a table's folder, which all its partitions shared before StarRocks 3.2. */
bool lake_root_is_shared(const struct format_scan *scan);

/* Sets *hold to why a cluster snapshot stops all deletion, from malloc, or leaves it alone. */
int lake_find_snapshot(const struct format_scan *scan, char **hold, struct err *err);
