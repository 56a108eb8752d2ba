/* Copies inside a store. S3 takes at most 5 GB in one request. */
#include "backend/ops.h"

#include "backend/waiter.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"

#include <stdlib.h>

/* Well below S3's limit, because parts are copied in parallel and each is retried on its own. */
#define LARGEST_SINGLE_COPY GIB
#define SMALLEST_PART (256 * MIB)

enum { PARALLEL_PARTS = 8 };

/* `upload` names the upload and the source; each part is a copy of it. */
static int copy_parts(struct store *store, const struct store_request *upload, uint64_t size,
                      uint64_t part_size, struct strings *receipts, struct err *err) {
    size_t count = (size + part_size - 1) / part_size;
    for (size_t i = 0; i < count; i++)
        strings_add(receipts, "");

    struct store_request slots[PARALLEL_PARTS];
    struct waiter waiter = WAITER_INIT;
    size_t started = 0;
    int rc = 0;
    while (waiter.pending > 0 || (rc == 0 && started < count)) {
        struct store_request *part;
        if (started < PARALLEL_PARTS && started < count) {
            part = &slots[started];
        } else if ((part = waiter_take(&waiter))->err.code == ERR_NONE) {
            free(receipts->items[part->write.part_number - 1]);
            receipts->items[part->write.part_number - 1] = part->write.result;
        } else if (rc == 0) {
            *err = part->err;
            rc = -1;
        }
        if (rc < 0 || started == count)
            continue;
        uint64_t offset = started * part_size;
        *part = *upload;
        part->op = STORE_UPLOAD_COPY_PART;
        part->write.part_number = (unsigned)++started;
        part->write.body.offset = offset;
        part->write.body.length = size - offset < part_size ? size - offset : part_size;
        waiter_submit(&waiter, store, part);
    }
    return rc;
}

int store_copy_in_parts(struct store *store, enum store_priority priority,
                        const struct object *source, const char *key, uint64_t part_size,
                        char **etag, struct err *err) {
    char token[STORE_TOKEN_SIZE];
    hex_random(token, 32);
    struct store_request request = {
        .op = STORE_UPLOAD_BEGIN,
        .priority = priority,
        .key = key,
        .write = {.token = token, .source_key = source->key, .source_etag = source->etag},
    };
    char *upload_id;
    if (store_write(store, &request, &upload_id, err) < 0)
        return -1;
    request.write.upload_id = upload_id;

    struct strings receipts = {0};
    int rc = copy_parts(store, &request, source->size, part_size, &receipts, err);
    if (rc == 0) {
        request.op = STORE_UPLOAD_COMPLETE;
        request.write.parts = &receipts;
        rc = store_write(store, &request, etag, err);
    }
    if (rc < 0) {
        struct err abort_err;
        request.op = STORE_UPLOAD_ABORT;
        if (store_write(store, &request, NULL, &abort_err) < 0)
            log_warn("an unfinished upload stays in the store: %s", abort_err.msg);
    }
    strings_free(&receipts);
    free(upload_id);
    return rc;
}

int store_copy(struct store *store, enum store_priority priority, const struct object *source,
               const char *key, char **etag, struct err *err) {
    if (source->size > LARGEST_SINGLE_COPY) {
        uint64_t part_size = source->size / STORE_MAX_PARTS + 1;
        return store_copy_in_parts(store, priority, source, key,
                                   part_size > SMALLEST_PART ? part_size : SMALLEST_PART, etag,
                                   err);
    }
    struct store_request request = {
        .op = STORE_COPY,
        .priority = priority,
        .key = key,
        .write = {.source_key = source->key, .source_etag = source->etag},
    };
    return store_write(store, &request, etag, err);
}
