/* A staged file is whole on local disk at all times; what has streamed up is only a head start. */
#include "fs/write/write.h"

#include "backend/ops.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/text.h"
#include "fs/write/stream.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#define LOAD_STEP (4 * MIB)

/* The stream's lock guards it all. */
struct staged {
    struct stream stream;
    char *key; /* for messages */
    bool dirty;
    bool published; /* the stream's origin is this file's own work */
    bool publishing, unlinked;
    bool in_doubt; /* a publish of this content, with this token, failed but may have landed */
    struct err poison;
    char *last_failure; /* why the last publish failed */
};

static void lock(struct staged *file) {
    lock_take(&file->stream.lock);
}

static void unlock(struct staged *file) {
    lock_release(&file->stream.lock);
}

static void set_size(struct staged *file, uint64_t size) {
    file->stream.writer->staged_bytes += size - file->stream.size;
    file->stream.size = size;
}

void staged_aim(struct staged *file, const char *key) {
    char *final = key ? xstrndup(key, key_final_length(key)) : NULL;
    bool streams = final && !key_is_commit(final) && !key_is_draft(final);
    lock(file);
    stream_aim(&file->stream, streams ? final : NULL);
    file->unlinked = !key;
    if (key) {
        text_assign(&file->key, key);
    }
    unlock(file);
    free(final);
}

void staged_set_traits(struct staged *file, const char *model_key,
                       const struct permissions *permissions) {
    struct traits *traits = &file->stream.traits;
    lock(file);
    while (file->publishing)
        lock_wait(&file->stream.changed, &file->stream.lock);
    free(traits->model_key);
    *traits = (struct traits){.model_key = xstrdup(model_key), .has_permissions = permissions};
    if (permissions)
        traits->permissions = *permissions;
    unlock(file);
}

/* Takes `fd`. */
static struct staged *staged_new(struct writer *writer, const char *key, int fd) {
    struct staged *file = xcalloc(1, sizeof *file);
    stream_init(&file->stream, writer, fd);
    file->dirty = true;
    staged_aim(file, key);
    return file;
}

int staged_create(struct writer *writer, const char *key, struct staged **out, struct err *err) {
    int fd;
    if (journal_make_file(writer->journal, &fd, err) < 0) {
        writer_note_failure(writer, key, err);
        return -1;
    }
    *out = staged_new(writer, key, fd);
    return 0;
}

static void release(struct stream *stream) {
    struct staged *file = CONTAINER_OF(stream, struct staged, stream);
    struct cache *cache = stream->writer->cache;
    /* A draft that was linked to its commit lives on under that name. */
    bool is_stored = file->published && !file->dirty &&
                     !(file->unlinked && text_equal(file->key, stream->origin.key));
    if (cache && is_stored && stream->size > 0) {
        cache_offer(cache, &stream->origin, stream->fd);
        stream->fd = -1;
    }
    set_size(file, 0);
    stream_destroy(stream);
    free(file->key);
    free(file->last_failure);
    free(file);
}

void staged_close(struct staged *file) {
    if (file)
        stream_close(&file->stream, release);
}

struct load {
    struct stream *stream;
    const struct object *object;
    uint64_t length;
};

static int load_step(void *context, size_t index, struct err *err) {
    const struct load *load = context;
    uint64_t offset = index * LOAD_STEP;
    size_t length = MIN(load->length - offset, LOAD_STEP);
    void *bytes = xmalloc(length);
    int rc = store_read_range(load->stream->writer->store, STORE_WAITED, load->object, offset,
                              length, bytes, err);
    if (rc == 0 && pwrite_fully(load->stream->fd, bytes, length, offset) < 0)
        rc = err_sys(err, errno, "cannot write to the staging folder");
    free(bytes);
    return rc;
}

int staged_load(struct writer *writer, const struct object *object, uint64_t length,
                struct staged **out, struct err *err) {
    struct staged *file = NULL;
    if (staged_create(writer, object->key, &file, err) < 0)
        return -1;
    struct load load = {&file->stream, object, MIN(length, object->size)};
    if (fan_out((load.length + LOAD_STEP - 1) / LOAD_STEP, load_step, &load, err) < 0) {
        staged_close(file);
        return version_is_gone(err) ? -1 : writer_note_failure(writer, object->key, err);
    }
    set_size(file, load.length);
    stream_settle(&file->stream, object);
    file->dirty = load.length < object->size;
    *out = file;
    return 0;
}

/* The bytes that a write changes, the hole before it included. A truncation changes all between
 * the two ends. */
static struct range changed_range(const struct staged *file, struct range range, bool truncating) {
    uint64_t size = file->stream.size;
    return (struct range){MIN(range.start, size),
                          truncating && size > range.end ? size : range.end};
}

static int begin_change(struct staged *file, struct range range, bool truncating, bool wait,
                        struct err *err) {
    struct stream *stream = &file->stream;
    if (range.start > STAGED_MAX_SIZE || range.end > STAGED_MAX_SIZE)
        return err_set(err, ERR_UNSUPPORTED, "%s: an object cannot be larger than %s", file->key,
                       format_size(STAGED_MAX_SIZE).text);
    while (file->publishing || stream_is_sending(stream, changed_range(file, range, truncating))) {
        if (!wait)
            return err_set(err, ERR_BUSY, "%s is being sent", file->key);
        lock_wait(&stream->changed, &stream->lock);
    }
    if (truncating && range.end == 0)
        file->poison.code = ERR_NONE;
    if (file->poison.code != ERR_NONE) {
        *err = file->poison;
        return -1;
    }
    stream_touch(stream, changed_range(file, range, truncating));
    if (file->in_doubt)
        stream->token = token_new();
    file->in_doubt = false;
    file->dirty = true;
    return 0;
}

static int poison(struct staged *file, int errnum, struct err *err) {
    err_sys(&file->poison, errnum, "cannot write to the staging folder");
    *err = file->poison;
    return writer_note_failure(file->stream.writer, file->key, err);
}

static int write_range(struct staged *file, uint64_t offset, const void *bytes, size_t length,
                       bool wait, struct err *err) {
    if (length == 0)
        return 0;
    struct range range = {offset, offset + length};
    lock(file);
    int rc = begin_change(file, range, false, wait, err);
    if (rc == 0 && pwrite_fully(file->stream.fd, bytes, length, offset) < 0)
        rc = poison(file, errno, err);
    if (rc == 0) {
        if (range.end > file->stream.size)
            set_size(file, range.end);
        stream_advance(&file->stream, range, bytes);
    }
    unlock(file);
    return rc;
}

int staged_write(struct staged *file, uint64_t offset, const void *bytes, size_t length,
                 struct err *err) {
    return write_range(file, offset, bytes, length, true, err);
}

int staged_try_write(struct staged *file, uint64_t offset, const void *bytes, size_t length,
                     struct err *err) {
    return write_range(file, offset, bytes, length, false, err);
}

int staged_truncate(struct staged *file, uint64_t size, struct err *err) {
    lock(file);
    int rc = begin_change(file, (struct range){size, size}, true, true, err);
    if (rc == 0 && ftruncate(file->stream.fd, (off_t)size) < 0)
        rc = poison(file, errno, err);
    if (rc == 0)
        set_size(file, size);
    unlock(file);
    return rc;
}

int staged_read(struct staged *file, uint64_t offset, void *bytes, size_t length, size_t *got,
                struct err *err) {
    lock(file);
    uint64_t left = offset < file->stream.size ? file->stream.size - offset : 0;
    ssize_t count = pread_fully(file->stream.fd, bytes, MIN(length, left), offset);
    int rc = count < 0 ? err_sys(err, errno, "cannot read the staged %s", file->key) : 0;
    unlock(file);
    *got = count < 0 ? 0 : (size_t)count;
    return rc;
}

/* After a condition has failed: whether the object is an earlier try of this very publish. */
static int claim_own_object(struct staged *file, const char *key, char **etag, struct err *err) {
    struct store_request head = {.op = STORE_HEAD, .key = key};
    struct err head_err;
    if (store_run(file->stream.writer->store, &head, &head_err) < 0) {
        if (head_err.code != ERR_NOT_FOUND)
            *err = head_err;
        return -1;
    }
    bool own = text_equal(head.head.token, file->stream.token.text);
    if (own)
        *etag = xstrdup(head.head.object.etag);
    object_free(&head.head.object);
    return own ? 0 : -1;
}

/* Called without the lock. While `publishing` is set, neither the content nor the token changes. */
static int send_content(struct staged *file, const struct target *target, char **etag,
                        struct err *err) {
    struct stream *stream = &file->stream;
    const struct store_caps *caps = &stream->writer->store->caps;
    /* A commit is one PUT, if the store takes one that large. So is a write whose condition an
     * upload cannot keep. */
    bool conditional = target->condition.if_absent || target->condition.if_match;
    bool whole = key_is_commit(target->key) || (conditional && caps->plain_uploads);
    uint64_t limit = whole ? caps->largest_put : PART_SIZE - 1;
    enum write_route route = stream->size <= limit ? ROUTE_PUT : ROUTE_MULTIPART;
    if (writer_admit(stream->writer, target, stream->size, route, err) < 0)
        return -1;
    int rc = 0;
    lock(file);
    if (route == ROUTE_MULTIPART)
        rc = stream_finish(stream, target, etag, err);
    else
        stream_discard(stream);
    unlock(file);
    if (route == ROUTE_PUT) {
        struct store_body body = {.fd = stream->fd, .length = stream->size};
        rc = writer_put(stream->writer, target, body, &stream->token, etag, err);
    }
    if (rc < 0 && (err->code == ERR_EXISTS || err->code == ERR_STALE) && file->in_doubt)
        rc = claim_own_object(file, target->key, etag, err);
    return rc;
}

/* Where the store refuses an update's condition, a look just before the write stands in for it. */
static int check_unchanged(struct staged *file, const struct target *target, struct err *err) {
    struct store_request head = {.op = STORE_HEAD, .key = target->key};
    bool exists = store_run(file->stream.writer->store, &head, err) == 0;
    if (!exists && err->code != ERR_NOT_FOUND)
        return -1;
    bool unchanged = !exists && !target->condition.if_match;
    if (exists) {
        unchanged = text_equal(head.head.object.etag, target->condition.if_match) ||
                    text_equal(head.head.token, file->stream.token.text);
        object_free(&head.head.object);
    }
    return unchanged ? 0 : err_set(err, ERR_STALE, "another writer has changed the file meanwhile");
}

static int publish(struct staged *file, struct target target, struct object *out, struct err *err) {
    struct stream *stream = &file->stream;
    const char *key = target.key;
    target.traits = &stream->traits;
    char *etag = NULL;
    file->publishing = true;
    unlock(file);
    int rc = send_content(file, &target, &etag, err);
    if (rc < 0 && err->code == ERR_UNSUPPORTED && target.is_update &&
        check_unchanged(file, &target, err) == 0) {
        target.condition = (struct store_condition){0};
        rc = send_content(file, &target, &etag, err);
    }
    if (rc < 0 && err->code == ERR_EXISTS && target.is_update)
        err_set(err, ERR_STALE, "another writer has made the file meanwhile");
    if (rc == 0)
        *out = writer_note_written(stream->writer, &target, etag, stream->size);
    else
        writer_note_failure(stream->writer, key, err);
    lock(file);
    file->publishing = false;
    pthread_cond_broadcast(&stream->changed);
    if (rc < 0) {
        text_assign(&file->last_failure, err->msg);
        file->in_doubt |= err->code != ERR_EXISTS && err->code != ERR_STALE;
        return -1;
    }
    stream_settle(stream, out);
    stream->token = token_new();
    file->published = true;
    file->dirty = file->in_doubt = false;
    return 0;
}

static int await_publishing(struct staged *file, struct err *err) {
    while (file->publishing)
        lock_wait(&file->stream.changed, &file->stream.lock);
    if (file->poison.code == ERR_NONE)
        return 0;
    *err = file->poison;
    return -1;
}

int staged_publish(struct staged *file, const char *key, enum write_mode mode, struct object *out,
                   struct err *err) {
    lock(file);
    int rc = await_publishing(file, err);
    struct target target = target_of(key, mode);
    if (mode == WRITE_REPLACE && key_is_commit(key) && file->published &&
        text_equal(file->stream.origin.key, key))
        target.condition = (struct store_condition){.if_match = file->stream.origin.etag};
    if (rc == 0)
        rc = publish(file, target, out, err);
    unlock(file);
    return rc;
}

int staged_update(struct staged *file, const char *key, const char *etag, struct object *out,
                  struct err *err) {
    struct target target = {.key = key, .condition = {!etag, etag}, .is_update = true};
    lock(file);
    int rc = await_publishing(file, err) < 0 ? -1 : publish(file, target, out, err);
    unlock(file);
    return rc;
}

void staged_describe(struct staged *file, struct unsent *out) {
    lock(file);
    bool incomplete = file->poison.code != ERR_NONE;
    const char *reason = incomplete ? file->poison.msg : file->last_failure;
    out->size = file->stream.size;
    out->token = xstrdup(file->stream.token.text);
    out->reason = xstrdup(reason ? reason : "its upload failed");
    if (incomplete)
        out->kind = UNSENT_INCOMPLETE;
    unlock(file);
}

int staged_keep(struct staged *file, const char *state_dir, const struct unsent *as,
                struct err *err) {
    return unsent_save(state_dir, file->stream.writer->store, as, file->stream.fd, err);
}

static int open_unsent(struct writer *writer, const char *state_dir, const struct unsent *kept,
                       struct staged **out, struct err *err) {
    char *path = unsent_data_path(state_dir, kept);
    if (!path)
        return err_set(err, ERR_INVALID, "it is incomplete; write it again, or discard it");
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    int rc = 0;
    if (fd < 0 || fstat(fd, &status) < 0)
        rc = err_sys(err, errno, "cannot read %s", path);
    else if ((uint64_t)status.st_size != kept->size)
        rc = err_set(err, ERR_CORRUPT, "%s no longer has the file's size", path);
    free(path);
    if (rc < 0) {
        if (fd >= 0)
            close(fd);
        return -1;
    }
    struct staged *file = *out = staged_new(writer, kept->key, fd);
    set_size(file, kept->size);
    snprintf(file->stream.token.text, sizeof file->stream.token.text, "%s", kept->token);
    file->in_doubt = true;
    staged_set_traits(file, kept->etag && kept->is_update ? kept->key : NULL,
                      kept->etag ? NULL : &kept->permissions);
    return 0;
}

int writer_send_unsent(struct writer *writer, const char *state_dir, const struct unsent *kept,
                       const struct strings *missing, struct err *err) {
    struct staged *file = NULL;
    if (open_unsent(writer, state_dir, kept, &file, err) < 0)
        return -1;
    const char *named = staged_may_name(writer, file, kept->key, missing);
    struct object object = {0};
    int rc = named ? err_set(err, ERR_BUSY, "it has to wait for %s", named)
                   : staged_update(file, kept->key, kept->etag, &object, err);
    if (rc < 0 && err->code == ERR_STALE)
        err_set(
            err, ERR_STALE,
            "another client has changed it since; copy the kept bytes over it, or discard them");
    object_free(&object);
    staged_close(file);
    return rc;
}
