/* fs/views/query.h: what is at a place, asked of gc and of the store. Nothing here knows FUSE.
 * Every call can wait on the store, and any may overlap any other. */
#pragma once

#include "fs/views/snapshot.h"

/* All is borrowed. */
struct query {
    const struct source *source;
    struct gc *gc;
    const struct gc_policy *policy;
    struct snapshots *recent;
    struct gc_progress progress;
};

/* The caller frees out->object. ERR_NOT_FOUND if the folder has no such entry. */
int query_child(const struct query *query, const struct place *folder, const char *name,
                struct place *out, struct err *err);
/* The caller releases *out. */
int query_folder(const struct query *query, const struct place *folder, struct snapshot **out,
                 struct err *err);
/* The place that an entry of that snapshot stands for. The caller frees its object. */
struct place query_entry(const struct snapshot *snapshot, const struct object *entry);

/* Whether the view stands for rows of a table, so that a file in it needs query_objection(). */
bool query_shows_rows(const struct place *file);
/* Sets *out to static text if the file's rows would be wrong when read alone, and else to NULL. */
int query_objection(const struct query *query, const struct place *file, const char **out,
                    struct err *err);

enum fact { FACT_CLASS, FACT_REAL_BYTES, FACT_LOGICAL_BYTES };

/* Appends the fact about a key or prefix as text. ERR_NOT_FOUND if it has none. */
int query_fact(const struct query *query, const char *key, enum fact fact, struct buf *out,
               struct err *err);
