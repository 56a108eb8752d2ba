/* gc/pass.h: what the background reaper asks of the core: find tables, and pass over one.
 * Threads and prefixes: as in gc/gc.h. */
#ifndef TARN_GC_PASS_H
#define TARN_GC_PASS_H

#include "gc/deleter.h"

/* What gc_open() was given. They live as long as `gc`. */
const struct source *gc_source(const struct gc *gc);
struct clock *gc_clock(const struct gc *gc);
const char *gc_state_dir(const struct gc *gc);
/* The earlier of the host's clock and the store's. */
int64_t gc_now_ms(struct gc *gc);
/* Of the time that one read of one table's metadata took. */
struct latency_summary gc_walk_time(struct gc *gc);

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

/* The root of the innermost table of the source above the key, or NULL; the caller frees it. Lists
 * a page or so of each folder above the key, and remembers the answers for a minute. */
int gc_table_above(struct gc *gc, const char *key, char **root, struct err *err);

struct pass_result {
    bool gone;    /* there is no table at that root now, and unless it has left a trash ... */
    bool dropped; /* ... nothing else is set */
    /* `next_due_ms` is when a pass should come again with no new write; it is in the past if files
     * are reclaimable and still there, or wait only to be seen a second time. */
    struct gc_table_report table;
    struct strings nested; /* the roots of the tables inside it, which need passes of their own */
    enum delete_end end;
    struct strings failed; /* keys that could not be deleted */
    char *tip;             /* for pass_tip_moved(); NULL if only a pass can tell */
    bool spared;           /* another table kept a file */
    bool has_trash;
    uint64_t changes_seen; /* of other tables' references, by changes_count() */
    struct gc_search search;
};

/* One pass over the table whose root is the request's prefix, at background priority: lists it,
 * reads what is new and classifies. With `terms` it then deletes, by the rules of the background:
 * an orphan goes only if an earlier pass saw it too, and a policy that lacks --force refuses the
 * table and is no failure. Waits while another pass or command reads the same table. The result is
 * the caller's to free, even after a failure. */
int pass_run(struct gc *gc, const struct gc_request *request, const struct delete_terms *terms,
             struct pass_result *out, struct err *err);
void pass_result_free(struct pass_result *result);

/* Whether the table has changed since that pass, or one that kept a file of it may have let go, or
 * one may need a file from its trash, in at most 2 requests. A table that is only recognised never
 * has, at no cost. */
int pass_tip_moved(struct gc *gc, struct pass_result *last, bool *moved, struct err *err);

#endif
