/* fs/write/write.h: files that are staged on local disk and published whole, and renames in the
 * store. It knows nothing of FUSE or of the tree. Keys are the store's.
 *
 * Threads: any call may overlap any other, also on one file, except writer_close() and that file's
 * staged_close(). A call marked "waits" can wait on the store; the others touch local disk at most.
 *
 * A call that changes a key drops that key from the cache, and one that fails says so in the log
 * and in writer_stats(). */
#pragma once

#include "fs/fs.h"
#include "table/role.h"

#define STAGED_MAX_SIZE (UINT64_C(5) << 40)

/* What may be at the key already. A key that key_is_commit() is always WRITE_EXCLUSIVE, and is
 * never empty (ERR_INVALID). */
enum write_mode {
    WRITE_REPLACE,
    /* O_EXCL: put-if-absent, else ERR_EXISTS. */
    WRITE_NEW,
    /* link and RENAME_NOREPLACE: the same, but only on a store that has proved to enforce the
     * condition, else ERR_UNSUPPORTED. */
    WRITE_EXCLUSIVE,
};

static inline bool version_is_gone(const struct err *err) {
    return err->code == ERR_STALE || err->code == ERR_NOT_FOUND;
}

struct writer;

/* Waits, to abort the uploads that dead mounts left in `staging_dir`. Borrows the source, the
 * clock and the cache, which may be NULL. */
int writer_open(struct writer **out, const char *staging_dir, const struct source *source,
                struct cache *cache, struct clock *clock, struct err *err);
/* Waits. Every staged file must be closed. NULL is fine. */
void writer_close(struct writer *writer);
/* `nodes` and `open_files` come out as 0. */
void writer_stats(struct writer *writer, struct fs_stats *out);

struct staged;

/* An empty file that will probably be published at `key`. */
int staged_create(struct writer *writer, const char *key, struct staged **out, struct err *err);
/* Waits. A file that holds the first `length` bytes of that version (UINT64_MAX: all), and no
 * longer depends on it. ERR_STALE or ERR_NOT_FOUND if the version is gone. */
int staged_load(struct writer *writer, const struct object *object, uint64_t length,
                struct staged **out, struct err *err);
/* Drops what was not published, and offers a published file to the cache. NULL is fine. */
void staged_close(struct staged *file);

/* Waits, but only while these bytes are being sent. A failure of the disk (ERR_NO_SPACE) poisons
 * the file: every write and publish then fails alike, until it is truncated to nothing. */
int staged_write(struct staged *file, uint64_t offset, const void *bytes, size_t length,
                 struct err *err);
/* The same, but fails with ERR_BUSY, and writes nothing, where that would wait. */
int staged_try_write(struct staged *file, uint64_t offset, const void *bytes, size_t length,
                     struct err *err);
/* Waits, as staged_write() does. */
int staged_truncate(struct staged *file, uint64_t size, struct err *err);
/* `*got` is short only at the end of the file. */
int staged_read(struct staged *file, uint64_t offset, void *bytes, size_t length, size_t *got,
                struct err *err);
/* Waits. One of the `wanted` keys that the file would publish if it were stored at `key`, or NULL.
 * If `file` is NULL or cannot be read, it is taken to publish all that are in its table. */
const char *staged_may_name(struct writer *writer, struct staged *file, const char *key,
                            const struct strings *wanted);
/* After a publish has failed: sets the size, token and reason, and the kind if it is incomplete. */
void staged_describe(struct staged *file, struct unsent *out);
/* unsent_save() with this file's bytes, which must not change any more. */
int staged_keep(struct staged *file, const char *state_dir, const struct unsent *as,
                struct err *err);
/* Waits. Publishes a file that was kept, over the version that it was to replace and no other.
 * It refuses a commit or marker that names one of the `missing` keys. */
int writer_send_unsent(struct writer *writer, const char *state_dir, const struct unsent *kept,
                       const struct strings *missing, struct err *err);
/* The object keeps the attributes of the one at `model_key`, and in a directory gets those
 * permissions. Either may be NULL. Waits while the file is being published. */
void staged_set_traits(struct staged *file, const char *model_key,
                       const struct permissions *permissions);
/* The file will now probably be published at `key`, or never (NULL: it was unlinked). This only
 * decides where parts stream to; staged_publish() takes any key. */
void staged_aim(struct staged *file, const char *key);

/* Waits. Puts the whole content at `key`, or changes nothing. The file stays usable, so after a
 * failure the call can be repeated with any key. Nothing is deleted: after a rename the
 * old key is left for writer_finish_rename(). With WRITE_REPLACE, a file may replace the commit
 * that it has itself published (fsync, then more writes). The caller frees *out. */
int staged_publish(struct staged *file, const char *key, enum write_mode mode, struct object *out,
                   struct err *err);

/* Waits. The same, but only over the version `etag`, or with NULL only where there is none; else
 * ERR_STALE. A store that refuses such conditions is asked for the version just before. */
int staged_update(struct staged *file, const char *key, const char *etag, struct object *out,
                  struct err *err);

/* Waits. Copies an object of any size, for link(). ERR_STALE or ERR_NOT_FOUND if that version is
 * gone. The caller frees *out. */
int writer_copy(struct writer *writer, const struct object *source, const char *key,
                enum write_mode mode, struct object *out, struct err *err);
/* Waits. Deletes a source whose content is now at `key`, unless it has another version by now. */
int writer_finish_rename(struct writer *writer, const struct object *source, const char *key,
                         struct err *err);

/* `copy` is what `source` became; for a folder marker both keys end in '/'. */
typedef void (*moved_fn)(void *context, const struct object *source, const struct object *copy);

/* Waits. Moves every key under `from` to `to`; both end in '/'. The caller has checked that `to` is
 * empty. Nothing is deleted until all is copied, and a failure leaves the copies made so far.
 * moved(), which may be NULL, is called on this thread for each key, between the last copy and the
 * first delete. */
int writer_rename_folder(struct writer *writer, const char *from, const char *to, moved_fn moved,
                         void *context, struct err *err);
