/* gc/reaper/search.h: how the reaper finds its tables, and watches those around them.
 * Any thread may call. */
#pragma once

#include "gc/delete/job.h"
#include "gc/model/context.h"

/* Adds the root of every table of the source that is known so far, and of every dropped one that
 * has left a trash, after looking for new ones at little cost: it lists by folder, never a table's
 * own, comes back ever more rarely to a folder that holds no table and does not change, and leaves
 * the rest of a large tree to the next call. A nested table is known once a pass over the outer one
 * has seen it. It also adds each folder that has a job's temporary folder which may be reclaimed.
 */
int gc_search_tables(struct gc *gc, const struct gc_request *request, struct strings *roots,
                     struct err *err);

/* To be called once an interval. Looks as cheaply for tables outside the source, and brings those
 * that it knows up to date, so that pass_tip_moved() learns of one that needs a file from the
 * trash. */
int gc_watch_neighbours(struct gc *gc, const struct gc_request *request, int64_t interval_ms,
                        struct err *err);

/* Aborts the silent uploads that lie in no table, if they may be reclaimed, and adds the roots of
 * the tables that have some: only a pass can tell whether those may go. */
int gc_reap_uploads(struct gc *gc, const struct gc_request *request,
                    const struct delete_terms *terms, struct strings *roots, struct err *err);
