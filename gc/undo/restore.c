#include "gc/undo/restore.h"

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

static int note_copies(void *context, struct listing *page, struct err *err) {
    (void)err;
    for (size_t i = 0; i < page->count; i++)
        key_set_add(context, page->objects[i].key);
    return 0;
}

int trash_batch_load_manifest(struct trash_batch *out, struct store *store, const char *table,
                              const char *key, struct err *err) {
    *out = (struct trash_batch){.table = table, .key = key};
    struct buf text = {0};
    int rc = store_read(store, STORE_AHEAD, key, NULL, MANIFEST_MAX_BYTES, &text, NULL, err);
    if (rc == 0 &&
        trash_manifest_decode(&out->manifest, table, buf_text(&text), text.length, err) < 0)
        rc = err_prefix(err, "%s", key);
    buf_free(&text);
    return rc;
}

int trash_batch_load(struct trash_batch *out, struct store *store, const char *table,
                     const char *key, struct err *err) {
    int rc = trash_batch_load_manifest(out, store, table, key, err);
    if (rc == 0 && !out->manifest.by_markers) {
        char *prefix = manifest_copies_prefix(key);
        rc = store_list(store, STORE_AHEAD, prefix, false, NULL, note_copies, &out->copies, err);
        free(prefix);
    }
    if (rc < 0)
        trash_batch_free(out);
    return rc;
}

void trash_batch_free(struct trash_batch *batch) {
    trash_manifest_free(&batch->manifest);
    key_set_free(&batch->copies);
}

/* The newest versions of one key, down to the first that has content. */
struct stack {
    struct strings markers;
    char *etag; /* of that version; NULL if there is none */
};

/* True if a later page could add to the stack. */
static bool stack_up(struct stack *stack, const char *key, const struct version_page *page) {
    bool passed = false;
    for (size_t i = 0; i < page->count && !stack->etag; i++) {
        const struct object_version *version = &page->items[i];
        if (!text_equal(version->object.key, key))
            passed = true;
        else if (version->delete_marker)
            strings_add(&stack->markers, version->id);
        else
            stack->etag = xstrdup(version->object.etag);
    }
    return !passed && !stack->etag;
}

/* Gives the delete markers that hide the file. Errors are those of restore_version(). */
static int find_markers(struct store *store, const char *key, const char *etag,
                        struct strings *markers, struct err *err) {
    struct stack stack = {0};
    char *token = NULL;
    int rc = 0;
    do {
        struct store_request request = {.op = STORE_LIST_VERSIONS,
                                        .priority = STORE_AHEAD,
                                        .key = key,
                                        .versions.token = token};
        rc = store_run(store, &request, err);
        free(token);
        struct version_page *page = &request.versions.page;
        token = rc == 0 && stack_up(&stack, key, page) ? xstrdup(page->next) : NULL;
        version_page_free(page);
    } while (token);

    if (rc == 0 && !stack.etag)
        rc = err_set(err, ERR_NOT_FOUND, "the bucket no longer keeps its old version");
    else if (rc == 0 && stack.markers.count == 0)
        rc = err_set(err, ERR_EXISTS, "the key is taken");
    else if (rc == 0 && etag && !text_equal(etag, stack.etag))
        rc = err_set(err, ERR_NOT_FOUND, "another object was written and deleted there since");
    *markers = stack.markers;
    free(stack.etag);
    return rc;
}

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
    int rc = find_markers(store, key, etag, &markers, err);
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

int restore_is_possible(struct store *store, const struct trash_batch *batch,
                        const struct trashed_file *file, bool *possible, struct err *err) {
    if (!batch->manifest.by_markers) {
        char *copy_key = manifest_copy_key(batch->table, batch->key, file->number);
        *possible = key_set_has(&batch->copies, copy_key);
        free(copy_key);
        return 0;
    }
    struct strings markers;
    *possible = find_markers(store, file->object.key, file->object.etag, &markers, err) == 0;
    strings_free(&markers);
    return *possible || err->code == ERR_EXISTS || err->code == ERR_NOT_FOUND ? 0 : -1;
}
