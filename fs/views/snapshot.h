/* fs/views/snapshot.h: the entries of one folder of a view at one moment. No I/O.
 * Threads: one thread fills a snapshot; after that any may read, hold and release it. Calls on
 * `struct snapshots` may overlap, except snapshots_free(). */
#pragma once

#include "fs/views/place.h"

struct snapshot {
    _Atomic unsigned holders;
    struct scope scope;
    char *prefix;
    struct object *entries; /* in key order; a folder has no ETag, and its key ends in '/' */
    size_t count;
};

/* The caller holds it. */
struct snapshot *snapshot_new(const struct scope *scope, const char *prefix);
/* A gc_file_fn: adds a copy, unless its name cannot be part of a path. Keys come in order. */
void snapshot_add(void *snapshot, const struct object *entry);
/* NULL is fine. */
void snapshot_release(struct snapshot *snapshot);
/* The entry of that name, or NULL. A folder hides a file. */
const struct object *snapshot_find(const struct snapshot *snapshot, const char *name);

/* The last few snapshots, each for a second: a stat of every file in a large folder must not list
 * the folder every time. Borrows the clock. */
struct snapshots *snapshots_new(struct clock *clock);
void snapshots_free(struct snapshots *recent);
void snapshots_keep(struct snapshots *recent, struct snapshot *snapshot);
/* The newest of that folder, which the caller releases, or NULL. */
struct snapshot *snapshots_find(struct snapshots *recent, const struct place *folder);
