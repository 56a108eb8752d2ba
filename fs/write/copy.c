/* A copy request cannot be put-if-absent: stores accept the condition there and ignore it. So a
 * conditional copy is a PUT of the bytes, or copied parts and a conditional completion. */
#include "fs/write/copy.h"

#include "backend/ops.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/text.h"
#include "fs/write/upload.h"

#include <stdlib.h>
#include <sys/param.h>

/* A larger object is copied faster in parallel parts. */
#define ONE_COPY_LIMIT (128 * MIB)
#define COPY_PART_SIZE (32 * MIB)

bool is_bare_marker(const struct object *object) {
    return object->size == 0 && text_ends_with(object->key, "/");
}

static int copy_through_memory(struct writer *writer, const struct object *source,
                               const struct target *target, char **etag, struct err *err) {
    struct buf content = {0};
    struct token token = token_new();
    int rc = 0;
    if (!is_bare_marker(source))
        rc = store_read(writer->store, STORE_WAITED, source->key, source->etag, PART_SIZE, &content,
                        NULL, err);
    struct store_body body = {.bytes = buf_text(&content), .length = content.length};
    if (rc == 0)
        rc = writer_put(writer, target, body, &token, etag, err);
    buf_free(&content);
    return rc;
}

struct part_copy {
    const struct object *source;
    struct upload *upload;
    uint64_t part_size;
    struct strings receipts;
};

static int copy_part(void *context, size_t index, struct err *err) {
    struct part_copy *copy = context;
    uint64_t offset = index * copy->part_size;
    uint64_t left = copy->source->size - offset;
    struct upload_part part = {
        .index = index,
        .body = {.offset = offset, .length = MIN(left, copy->part_size)},
        .source = copy->source,
    };
    return upload_send(copy->upload, &part, &copy->receipts.items[index], err);
}

static int copy_in_parts(struct writer *writer, const struct object *source,
                         const struct target *target, char **etag, struct err *err) {
    struct part_copy copy = {.source = source, .part_size = COPY_PART_SIZE};
    struct token token = token_new();
    if (upload_begin(writer, target, &token, &copy.upload, err) < 0)
        return -1;
    while (copy.part_size * STORE_MAX_PARTS < source->size)
        copy.part_size *= 2;
    copy.receipts.count = (source->size + copy.part_size - 1) / copy.part_size;
    copy.receipts.items = xcalloc(copy.receipts.count, sizeof *copy.receipts.items);
    int rc = fan_out(copy.receipts.count, copy_part, &copy, err);
    if (rc == 0)
        rc = upload_complete(copy.upload, &copy.receipts, target, etag, err);
    upload_end(copy.upload);
    strings_free(&copy.receipts);
    return rc;
}

int copy_version(struct writer *writer, const struct object *source, const struct target *to,
                 struct object *out, struct err *err) {
    struct traits traits = {.model_key = source->key};
    struct target like_source = *to;
    like_source.traits = &traits;
    const struct target *target = &like_source;
    bool conditional = target->mode != WRITE_REPLACE;
    bool in_parts = source->size > (conditional ? PART_SIZE : ONE_COPY_LIMIT);
    if (writer_admit(writer, target, source->size, in_parts ? ROUTE_MULTIPART : ROUTE_PUT, err) < 0)
        return -1;
    char *etag = NULL;
    int rc;
    if (in_parts)
        rc = copy_in_parts(writer, source, target, &etag, err);
    else if (conditional || is_bare_marker(source))
        rc = copy_through_memory(writer, source, target, &etag, err);
    else
        rc = store_copy(writer->store, STORE_WAITED, source, target->key, &etag, err);
    if (rc == 0)
        *out = writer_note_written(writer, target, etag, source->size);
    return rc;
}

int writer_copy(struct writer *writer, const struct object *source, const char *key,
                enum write_mode mode, struct object *out, struct err *err) {
    struct target target = target_of(key, mode);
    if (copy_version(writer, source, &target, out, err) == 0)
        return 0;
    return version_is_gone(err) ? -1 : writer_note_failure(writer, key, err);
}

int writer_finish_rename(struct writer *writer, const struct object *source, const char *key,
                         struct err *err) {
    int rc = store_delete_version(writer->store, STORE_WAITED, source->key, source->etag, err);
    if (rc < 0 && err->code == ERR_STALE) {
        log_warn("%s stays after its rename: another writer has replaced it", source->key);
        rc = 0;
    }
    writer_forget(writer, source->key);
    if (rc == 0)
        return 0;
    /* A commit stands. An engine that was told otherwise would make it again, or delete the files
     * that it names. */
    if (key_is_commit(key)) {
        log_warn("%s stays after it was committed as %s: %s", source->key, key, err->msg);
        return 0;
    }
    err_prefix(err, "it was copied to %s, but cannot be deleted", key);
    return writer_note_failure(writer, source->key, err);
}

int writer_rename(struct writer *writer, const struct object *source, const char *key,
                  enum write_mode mode, struct object *out, struct err *err) {
    if (text_equal(source->key, key))
        return err_set(err, ERR_INVALID, "%s cannot be renamed to itself", key);
    if (writer_copy(writer, source, key, mode, out, err) < 0) {
        writer_forget(writer, source->key);
        return -1;
    }
    int rc = writer_finish_rename(writer, source, key, err);
    if (rc < 0)
        object_free(out);
    return rc;
}
