/* cache/table_scans.h: notices a query that goes through many of a table's files in an order that
 * their names do not show, such as that of the log, and fetches the footers of the rest. For a
 * small file that is all of it. Only the planner calls it, and without the lock. */
#pragma once

#include "cache/index.h"

struct table_scans *table_scans_new(void);
void table_scans_free(struct table_scans *scans);

/* A reader has come to the end of this Parquet file, which came from the store. */
void table_scans_note_file(struct cache *cache, const char *key);
