/* gc/undo/restore.h: brings deleted files back, and never over an object. Any thread may call. */
#ifndef TARN_GC_UNDO_RESTORE_H
#define TARN_GC_UNDO_RESTORE_H

#include "gc/key_set.h"
#include "gc/undo/manifest.h"

/* A manifest as it is in the store. */
struct trash_batch {
    const char *table, *key;
    struct manifest manifest;
    struct key_set copies; /* those that are still there */
};

/* Borrows `table` and `key`. On success the caller frees *out. */
int trash_batch_load(struct trash_batch *out, struct store *store, const char *table,
                     const char *key, struct err *err);
/* The same without `copies`, which only restore_is_possible() needs. */
int trash_batch_load_manifest(struct trash_batch *out, struct store *store, const char *table,
                              const char *key, struct err *err);
void trash_batch_free(struct trash_batch *batch);

/* Whether the trash has the file's bytes. */
int restore_is_possible(struct store *store, const struct trash_batch *batch,
                        const struct trashed_file *file, bool *possible, struct err *err);

/* Each fails with ERR_EXISTS if the key is taken, and with ERR_NOT_FOUND if the bytes are gone. The
 * copy stays in the trash. */
int restore_file(struct store *store, const struct trash_batch *batch,
                 const struct trashed_file *file, struct err *err);
/* On a versioned bucket. With an `etag`, the version under the delete markers must have it. */
int restore_version(struct store *store, const char *key, const char *etag, struct err *err);

#endif
