/* Copies inside a store: in one request, through memory, or in parts. */
#include "backend/ops.h"

#include "base/log.h"
#include "base/mem.h"
#include "base/parallel.h"
#include "base/text.h"
#include "base/units.h"

#include <stdlib.h>
#include <sys/param.h>

/* A store may take more in one request, but parts are copied in parallel and each is retried on its
 * own. */
#define LARGEST_SINGLE_COPY GIB
#define PART_SIZE (256 * MIB)

enum { PARALLEL_PARTS = 16 };

static struct store_request copy_request(const struct object_copy *copy, enum store_op op) {
    return (struct store_request){
        .op = op,
        .priority = copy->priority,
        .key = copy->key,
        .write = {.source_key = copy->source->key, .source_etag = copy->source->etag},
    };
}

int store_copy_through_memory(const struct object_copy *copy, char **etag, struct err *err) {
    const struct object *source = copy->source;
    struct buf content = {0};
    int rc = 0;
    if (!is_bare_marker(source))
        rc = store_read(copy->store, copy->priority, source->key, source->etag, source->size,
                        &content, NULL, err);
    char token[STORE_TOKEN_SIZE];
    hex_random(token, STORE_TOKEN_DIGITS);
    struct store_request put = copy_request(copy, STORE_PUT);
    put.write.body = (struct store_body){.bytes = buf_text(&content), .length = content.length};
    put.write.condition = copy->condition;
    put.write.token = token;
    if (rc == 0)
        rc = store_write(copy->store, &put, etag, err);
    buf_free(&content);
    return rc;
}

struct parts {
    const struct object_copy *copy;
    const char *upload_id;
    uint64_t size; /* of each but the last */
    char **receipts;
};

static int copy_part(void *context, size_t index, struct err *err) {
    const struct parts *parts = context;
    struct store_request part = copy_request(parts->copy, STORE_UPLOAD_COPY_PART);
    part.write.upload_id = parts->upload_id;
    part.write.part_number = (unsigned)index + 1;
    part.write.body.offset = index * parts->size;
    part.write.body.length = MIN(parts->size, parts->copy->source->size - index * parts->size);
    return store_write(parts->copy->store, &part, &parts->receipts[index], err);
}

int store_copy_parts(const struct object_copy *copy, const char *upload_id,
                     struct strings *receipts, struct err *err) {
    const struct store_caps *caps = &copy->store->caps;
    uint64_t least = MAX(caps->least_part, copy->source->size / caps->most_parts + 1);
    uint64_t part_size = MIN(MAX(copy->part_size, least), caps->largest_part);
    receipts->count = howmany(copy->source->size, part_size);
    receipts->items = xcalloc(receipts->count, sizeof *receipts->items);
    struct parts parts = {copy, upload_id, part_size, receipts->items};
    return parallel_try("copy", PARALLEL_PARTS, receipts->count, copy_part, &parts, err);
}

int store_copy_in_parts(const struct object_copy *copy, char **etag, struct err *err) {
    char token[STORE_TOKEN_SIZE], *upload_id;
    hex_random(token, STORE_TOKEN_DIGITS);
    struct store_request request = copy_request(copy, STORE_UPLOAD_BEGIN);
    request.write.token = token;
    if (store_write(copy->store, &request, &upload_id, err) < 0)
        return -1;
    request.write.upload_id = upload_id;

    struct strings receipts = {0};
    int rc = store_copy_parts(copy, upload_id, &receipts, err);
    if (rc == 0) {
        request.op = STORE_UPLOAD_COMPLETE;
        request.write.parts = &receipts;
        request.write.condition = copy->condition;
        rc = store_write(copy->store, &request, etag, err);
    }
    if (rc < 0) {
        struct err abort_err;
        request.op = STORE_UPLOAD_ABORT;
        if (store_write(copy->store, &request, NULL, &abort_err) < 0)
            log_warn("an unfinished upload stays in the store: %s", abort_err.msg);
    }
    strings_free(&receipts);
    free(upload_id);
    return rc;
}

int store_copy(struct store *store, enum store_priority priority, const struct object *source,
               const char *key, char **etag, struct err *err) {
    struct object_copy copy = {store, priority, source, key, .part_size = PART_SIZE};
    if (source->size > MIN(LARGEST_SINGLE_COPY, store->caps.largest_copy))
        return store_copy_in_parts(&copy, etag, err);
    struct store_request request = copy_request(&copy, STORE_COPY);
    return store_write(store, &request, etag, err);
}
