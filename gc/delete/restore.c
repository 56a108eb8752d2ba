#include "gc/delete/restore.h"

#include "backend/ops.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* Some stores ignore the condition on a copy, and overwrite. They honour it on a PUT and on the end
 * of a multipart upload. So a small file passes through this host, and a large one is put together
 * from parts inside the store. */
#define LARGEST_PUT (4 * MIB)
#define PART_SIZE (512 * MIB)

enum { TOKEN_DIGITS = 32 };

static int remove_marker(struct store *store, const char *key, const char *id, struct err *err) {
    struct store_deletion item = {.key = key, .version_id = id};
    struct store_request request = {.op = STORE_DELETE,
                                    .priority = STORE_AHEAD,
                                    .remove = {.items = &item, .count = 1, .repeat = true}};
    if (store_run(store, &request, err) < 0)
        return -1;
    if (item.result != ERR_NONE)
        return err_set(err, item.result, "cannot remove its delete marker: %s", item.reason);
    return 0;
}

int restore_version(struct store *store, const char *key, const char *etag, struct err *err) {
    struct strings markers;
    int rc = trash_find_markers(store, key, etag, &markers, err);
    for (size_t i = 0; rc == 0 && i < markers.count; i++)
        rc = remove_marker(store, key, markers.items[i], err);
    strings_free(&markers);
    return rc;
}

static int put_whole(struct store *store, const struct object *copy, const char *key,
                     struct err *err) {
    struct buf bytes = {0};
    int rc = store_read(store, STORE_AHEAD, copy->key, copy->etag, LARGEST_PUT, &bytes, NULL, err);
    char token[TOKEN_DIGITS + 1];
    hex_random(token, TOKEN_DIGITS);
    struct store_request put = {
        .op = STORE_PUT,
        .priority = STORE_AHEAD,
        .key = key,
        .write = {.body = {.bytes = buf_text(&bytes), .length = bytes.length},
                  .condition.if_absent = true,
                  .token = token,
                  .source_key = copy->key},
    };
    if (rc == 0)
        rc = store_write(store, &put, NULL, err);
    buf_free(&bytes);
    return rc;
}

static int copy_parts(struct store *store, const struct object *copy,
                      const struct store_request *upload, struct strings *parts, struct err *err) {
    uint64_t part_size = MAX(PART_SIZE, copy->size / STORE_MAX_PARTS + 1);
    for (uint64_t offset = 0; offset < copy->size; offset += part_size) {
        struct store_request part = *upload;
        part.op = STORE_UPLOAD_COPY_PART;
        part.write.source_key = copy->key;
        part.write.source_etag = copy->etag;
        part.write.body.offset = offset;
        part.write.body.length = MIN(part_size, copy->size - offset);
        part.write.part_number = (unsigned)parts->count + 1;
        if (store_run(store, &part, err) < 0)
            return -1;
        strings_adopt(parts, part.write.result);
    }
    return 0;
}

static int put_in_parts(struct store *store, const struct object *copy, const char *key,
                        struct err *err) {
    char token[TOKEN_DIGITS + 1];
    hex_random(token, TOKEN_DIGITS);
    struct store_request upload = {
        .op = STORE_UPLOAD_BEGIN, .priority = STORE_AHEAD, .key = key, .write.token = token};
    struct store_request begin = upload;
    begin.write.source_key = copy->key;
    if (store_run(store, &begin, err) < 0)
        return -1;
    upload.write.upload_id = begin.write.result;

    struct strings parts = {0};
    int rc = copy_parts(store, copy, &upload, &parts, err);
    if (rc == 0) {
        struct store_request complete = upload;
        complete.op = STORE_UPLOAD_COMPLETE;
        complete.write.parts = &parts;
        complete.write.condition.if_absent = true;
        rc = store_run(store, &complete, err);
        free(complete.write.result);
    }
    if (rc < 0) {
        struct err ignored;
        upload.op = STORE_UPLOAD_ABORT;
        store_run(store, &upload, &ignored);
    }
    strings_free(&parts);
    free(begin.write.result);
    return rc;
}

static int restore_copy(struct store *store, const char *copy_key, const struct object *original,
                        struct err *err) {
    struct object object;
    /* The write is conditional too. This saves the transfer, and guards a store that is not. */
    if (store_head(store, STORE_AHEAD, original->key, &object, err) == 0) {
        object_free(&object);
        return err_set(err, ERR_EXISTS, "the key is taken");
    }
    if (err->code != ERR_NOT_FOUND)
        return -1;
    if (store_head(store, STORE_AHEAD, copy_key, &object, err) < 0)
        return err->code == ERR_NOT_FOUND
                   ? err_set(err, ERR_NOT_FOUND, "its copy is no longer in the trash")
                   : -1;
    int rc = 0;
    if (object.size != original->size)
        rc = err_set(err, ERR_CORRUPT, "its copy %s has another size than the file had", copy_key);
    else if (object.size <= LARGEST_PUT)
        rc = put_whole(store, &object, original->key, err);
    else
        rc = put_in_parts(store, &object, original->key, err);
    object_free(&object);
    return rc;
}

int restore_file(struct store *store, const struct trash_batch *batch,
                 const struct trashed_file *file, struct err *err) {
    if (batch->manifest.by_markers)
        return restore_version(store, file->object.key, file->object.etag, err);
    char *copy_key = manifest_copy_key(batch->table, batch->key, file->number);
    int rc = restore_copy(store, copy_key, &file->object, err);
    free(copy_key);
    return rc;
}
