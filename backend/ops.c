#include "backend/ops.h"

#include "backend/waiter.h"
#include "base/mem.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* The store gets a copy of the request, so that the caller's `context` is free for its sink. */
struct relay {
    struct store_request copy;
    struct store_request *original;
};

static void relay_bytes(struct store_request *request, const void *bytes, size_t length) {
    struct store_request *original = CONTAINER_OF(request, struct relay, copy)->original;
    original->get.object = request->get.object;
    original->get.sink(original, bytes, length);
}

int store_run(struct store *store, struct store_request *request, struct err *err) {
    struct waiter waiter = WAITER_INIT;
    struct relay relay = {.copy = *request, .original = request};
    if (request->op == STORE_GET)
        relay.copy.get.sink = relay_bytes;
    waiter_submit(&waiter, store, &relay.copy);
    store_request_move_results(request, waiter_take(&waiter));
    if (request->err.code == ERR_NONE)
        return 0;
    *err = request->err;
    return -1;
}

int store_head(struct store *store, enum store_priority priority, const char *key,
               struct object *out, struct err *err) {
    struct store_request request = {.op = STORE_HEAD, .priority = priority, .key = key};
    if (store_run(store, &request, err) < 0)
        return -1;
    *out = request.head.object;
    return 0;
}

static void fill_memory(struct store_request *request, const void *bytes, size_t length) {
    char **cursor = request->context;
    memcpy(*cursor, bytes, length);
    *cursor += length;
}

int store_read_range(struct store *store, enum store_priority priority, const struct object *object,
                     uint64_t offset, size_t length, void *bytes, struct err *err) {
    if (length == 0)
        return 0;
    char *cursor = bytes;
    struct store_request request = {
        .op = STORE_GET,
        .priority = priority,
        .key = object->key,
        .get = {.etag = object->etag, .offset = offset, .length = length, .sink = fill_memory},
        .context = &cursor,
    };
    if (store_run(store, &request, err) < 0)
        return -1;
    uint64_t size = request.get.object.size;
    object_free(&request.get.object);
    if (cursor != (char *)bytes + length)
        return err_set(err, ERR_CORRUPT,
                       "%s has %" PRIu64 " bytes, too few to read %zu at offset %" PRIu64,
                       object->key, size, length, offset);
    return 0;
}

enum { WHOLE_READ_TRIES = 4 };

struct whole_read {
    struct buf *out;
    size_t limit;
};

static void fill_buffer(struct store_request *request, const void *bytes, size_t length) {
    struct whole_read *read = request->context;
    if (request->get.object.size <= read->limit)
        buf_add(read->out, bytes, length);
}

int store_read(struct store *store, enum store_priority priority, const char *key, const char *etag,
               size_t limit, struct buf *out, struct object *version, struct err *err) {
    struct whole_read read = {.out = out, .limit = limit};
    struct store_request request = {
        .op = STORE_GET,
        .priority = priority,
        .key = key,
        .get = {.etag = etag, .length = limit ? limit : 1, .sink = fill_buffer},
        .context = &read,
    };
    size_t length_before = out->length;
    for (int tries = 1; store_run(store, &request, err) < 0; tries++) {
        buf_truncate(out, length_before);
        /* If any version will do, one that was replaced half-way is no reason to fail. */
        if (etag || err->code != ERR_STALE || tries == WHOLE_READ_TRIES)
            return -1;
    }
    uint64_t size = request.get.object.size;
    if (version && size <= limit)
        *version = request.get.object;
    else
        object_free(&request.get.object);
    if (size > limit)
        return err_set(err, ERR_UNSUPPORTED, "%s has %" PRIu64 " bytes, past the limit of %zu", key,
                       size, limit);
    return 0;
}

int store_write(struct store *store, struct store_request *request, char **result,
                struct err *err) {
    if (store_run(store, request, err) < 0)
        return -1;
    if (result)
        *result = request->write.result;
    else
        free(request->write.result);
    request->write.result = NULL;
    return 0;
}

int store_put(struct store *store, enum store_priority priority, const char *key, const void *bytes,
              size_t length, struct store_condition condition, char **etag, struct err *err) {
    char token[STORE_TOKEN_SIZE];
    hex_random(token, STORE_TOKEN_DIGITS);
    struct store_request request = {
        .op = STORE_PUT,
        .priority = priority,
        .key = key,
        .write = {.body = {.bytes = bytes ? bytes : "", .length = length},
                  .condition = condition,
                  .token = token},
    };
    return store_write(store, &request, etag, err);
}

int store_delete(struct store *store, enum store_priority priority, const char *key,
                 struct err *err) {
    return store_delete_version(store, priority, key, NULL, err);
}

int store_delete_version(struct store *store, enum store_priority priority, const char *key,
                         const char *etag, struct err *err) {
    struct store_deletion item = {.key = key, .if_match = etag};
    struct store_request request = {
        .op = STORE_DELETE,
        .priority = priority,
        .remove = {.items = &item, .count = 1, .repeat = true, .look_first = etag != NULL},
    };
    if (store_run(store, &request, err) < 0)
        return -1;
    if (item.result != ERR_NONE)
        return err_set(err, item.result, "DELETE %s: %s", key, item.reason);
    return 0;
}

int store_has_keys(struct store *store, const char *prefix, int64_t timeout_ms, struct err *err) {
    struct store_request request = {
        .op = STORE_LIST,
        .key = prefix,
        .timeout_ms = timeout_ms,
        .list = {.by_folder = true, .max_keys = 1},
    };
    if (store_run(store, &request, err) < 0)
        return -1;
    const struct listing *page = &request.list.page;
    bool found = page->count > 0 || page->folders.count > 0 || page->next;
    store_request_discard(&request);
    return found;
}

int store_list(struct store *store, enum store_priority priority, const char *prefix,
               bool by_folder, const char *start_after, listing_fn visit, void *context,
               struct err *err) {
    char *token = NULL;
    int rc;
    do {
        struct store_request request = {
            .op = STORE_LIST,
            .priority = priority,
            .key = prefix,
            .list = {.by_folder = by_folder, .start_after = start_after, .token = token},
        };
        rc = store_run(store, &request, err);
        free(token);
        token = xstrdup(request.list.page.next);
        if (rc == 0)
            rc = visit(context, &request.list.page, err);
        listing_free(&request.list.page);
    } while (rc == 0 && token);
    free(token);
    return rc;
}
