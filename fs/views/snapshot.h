/* fs/views/snapshot.h: the files of a view under one folder, as one answer of gc gave them, so that
 * a walk of the folder costs one pass and sees one state of its tables. No I/O.
 * Threads: one thread fills a snapshot; after that any may read, hold and release it. */
#ifndef TARN_FS_VIEWS_SNAPSHOT_H
#define TARN_FS_VIEWS_SNAPSHOT_H

#include "fs/views/place.h"

struct snapshot {
    _Atomic unsigned holders;
    struct scope scope;
    char *prefix;
    struct object *items; /* in key order */
    size_t count, bytes, limit;
    /* It passed `limit`, and so holds one level only: a subfolder is one item, with no ETag. */
    bool shallow;
};

/* The caller holds it. */
struct snapshot *snapshot_new(const struct scope *scope, const char *prefix, size_t limit);
/* A gc_file_fn: adds a copy. Keys come in order, and start with the prefix. */
void snapshot_add(void *snapshot, const struct object *object);
struct snapshot *snapshot_hold(struct snapshot *snapshot);
/* NULL is fine. */
void snapshot_release(struct snapshot *snapshot);

/* Whether it knows all the entries of the folder. */
bool snapshot_covers(const struct snapshot *snapshot, const struct place *folder);
/* The index of the first item whose key is not before `key`. */
size_t snapshot_seek(const struct snapshot *snapshot, const char *key);
/* The folder's entry of that name. A folder hides a file. The caller frees *out. */
bool snapshot_find(const struct snapshot *snapshot, const char *folder, const char *name,
                   struct object *out);
/* The folder's next entry from item *at on, and moves *at past it. It passes over what cannot be a
 * path. The caller frees *out. */
bool snapshot_next(const struct snapshot *snapshot, const char *folder, size_t *at,
                   struct object *out);

#endif
