/* cache/partition_walk.h: the footers that a query over partitions wants: that of the first file,
 * and once it opens files in one partition and in the very next, those that follow. For a small
 * file that is all of it. Only the planner calls it, and without the lock. */
#pragma once

#include "cache/index.h"

struct partition_walk {
    char *last_opened;              /* or NULL */
    size_t fetched;                 /* files, since the walk began */
    char *batch_first, *batch_last; /* the keys of the latest of those */
};

void partition_walk_free(struct partition_walk *walk);

/* The file has been opened, and its footer is not cached. */
void partition_walk_note_open(struct cache *cache, const char *key);
