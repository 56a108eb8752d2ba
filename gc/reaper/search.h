/* gc/reaper/search.h: how the reaper finds its tables, and watches those around them.
 * Any thread may call. */
#pragma once

#include "gc/model/context.h"

/* Adds the root of every table of the source that is known so far, and of every dropped one that
 * has left a trash, after looking for new ones at little cost: it lists by folder, never a table's
 * own, comes back ever more rarely to a folder that holds no table and does not change, and leaves
 * the rest of a large tree to the next call. A nested table is known once a pass over the outer one
 * has seen it. `progress` may be NULL. */
int gc_search_tables(struct gc *gc, const struct gc_progress *progress, struct strings *roots,
                     struct err *err);

/* To be called once an interval. Looks as cheaply for tables outside the source, and brings those
 * that it knows up to date, so that pass_tip_moved() learns of one that needs a file from the
 * trash. */
int gc_watch_neighbours(struct gc *gc, const struct gc_request *request, int64_t interval_ms,
                        struct err *err);
