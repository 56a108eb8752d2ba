#include "tests/gc/simulation/bucket.h"

#include "base/mem.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <xxhash.h>

/* The place of the first key that is not before `key`. */
static size_t place_of(const struct sim_bucket *bucket, const char *key) {
    size_t low = 0, high = bucket->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (strcmp(bucket->objects[middle]->object.key, key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct sim_object *sim_bucket_find(const struct sim_bucket *bucket, const char *key) {
    size_t place = place_of(bucket, key);
    bool found = place < bucket->count && text_equal(bucket->objects[place]->object.key, key);
    return found ? bucket->objects[place] : NULL;
}

static void free_object(struct sim_object *object) {
    object_free(&object->object);
    free(object->bytes);
    free(object);
}

void sim_bucket_remove(struct sim_bucket *bucket, const char *key) {
    if (!sim_bucket_find(bucket, key))
        return;
    size_t place = place_of(bucket, key);
    free_object(bucket->objects[place]);
    bucket->count--;
    memmove(bucket->objects + place, bucket->objects + place + 1,
            (bucket->count - place) * sizeof *bucket->objects);
}

struct sim_object *sim_bucket_put(struct sim_bucket *bucket, const char *key, const void *bytes,
                                  size_t length, int64_t mtime_ms) {
    struct sim_object *object = xcalloc(1, sizeof *object);
    object->object = (struct object){
        xstrdup(key), xasprintf("%016" PRIx64, XXH3_64bits(bytes, length)), length, mtime_ms};
    object->bytes = xmalloc(length + 1);
    if (length > 0)
        memcpy(object->bytes, bytes, length);
    sim_bucket_remove(bucket, object->object.key);
    size_t place = place_of(bucket, object->object.key);
    bucket->objects = xrealloc(bucket->objects, (bucket->count + 1) * sizeof *bucket->objects);
    memmove(bucket->objects + place + 1, bucket->objects + place,
            (bucket->count - place) * sizeof *bucket->objects);
    bucket->count++;
    return bucket->objects[place] = object;
}

void sim_bucket_free(struct sim_bucket *bucket) {
    for (size_t i = 0; i < bucket->count; i++)
        free_object(bucket->objects[i]);
    free(bucket->objects);
}

static void refuse(struct store_request *request, enum err_code code, const char *why) {
    struct err cause;
    err_set(&cause, code, "%s", why);
    store_request_fail(request, &cause);
}

/* A token is the first key of the next page. */
static void list(const struct sim_bucket *bucket, struct store_request *request) {
    const char *prefix = request->key, *after = request->list.start_after;
    struct listing *page = &request->list.page;
    *page = (struct listing){.seekable = true};
    size_t room = MIN(request->list.max_keys ? request->list.max_keys : 1000, bucket->page_size);
    const char *folder = NULL;
    for (size_t i = place_of(bucket, request->list.token ? request->list.token : prefix);
         i < bucket->count && text_starts_with(bucket->objects[i]->object.key, prefix); i++) {
        const struct object *object = &bucket->objects[i]->object;
        if ((after && strcmp(object->key, after) <= 0) ||
            (folder && text_starts_with(object->key, folder)))
            continue;
        if (room-- == 0) {
            page->next = xstrdup(object->key);
            return;
        }
        const char *slash = strchr(object->key + strlen(prefix), '/');
        if (request->list.by_folder && slash) {
            strings_adopt(&page->folders, xstrndup(object->key, slash + 1 - object->key));
            folder = page->folders.items[page->folders.count - 1];
        } else {
            listing_add(page, object_copy(object));
        }
    }
}

/* NULL if the request has failed. */
static const struct sim_object *find_version(const struct sim_bucket *bucket,
                                             struct store_request *request, const char *key,
                                             const char *etag) {
    const struct sim_object *found = sim_bucket_find(bucket, key);
    if (!found)
        refuse(request, ERR_NOT_FOUND, "no such key");
    else if (etag && !text_equal(etag, found->object.etag))
        refuse(request, ERR_STALE, "it has another ETag");
    return request->err.code == ERR_NONE ? found : NULL;
}

static void head(const struct sim_bucket *bucket, struct store_request *request) {
    const struct sim_object *found = find_version(bucket, request, request->key, NULL);
    if (!found)
        return;
    request->head.object = object_copy(&found->object);
    memcpy(request->head.token, found->token, sizeof found->token);
}

static void get(const struct sim_bucket *bucket, struct store_request *request) {
    const struct sim_object *found = find_version(bucket, request, request->key, request->get.etag);
    if (!found)
        return;
    request->get.object = object_copy(&found->object);
    uint64_t length = store_range_length(request, found->object.size);
    if (length > 0)
        request->get.sink(request, found->bytes + request->get.offset, length);
}

static void write_object(struct sim_bucket *bucket, struct store_request *request,
                         const void *bytes, size_t length, int64_t now_ms) {
    struct store_condition condition = request->write.condition;
    if (condition.if_absent && sim_bucket_find(bucket, request->key))
        refuse(request, ERR_EXISTS, "the key is taken");
    else if (condition.if_match)
        find_version(bucket, request, request->key, condition.if_match);
    if (request->err.code != ERR_NONE)
        return;
    struct sim_object *object = sim_bucket_put(bucket, request->key, bytes, length, now_ms);
    if (request->write.token)
        snprintf(object->token, sizeof object->token, "%s", request->write.token);
    request->write.result = xstrdup(object->object.etag);
}

static void copy(struct sim_bucket *bucket, struct store_request *request, int64_t now_ms) {
    const struct sim_object *source =
        find_version(bucket, request, request->write.source_key, request->write.source_etag);
    if (source)
        write_object(bucket, request, source->bytes, source->object.size, now_ms);
}

void sim_bucket_serve(struct sim_bucket *bucket, struct store_request *request, int64_t now_ms) {
    switch (request->op) {
    case STORE_LIST:
        list(bucket, request);
        break;
    case STORE_HEAD:
        head(bucket, request);
        break;
    case STORE_GET:
        get(bucket, request);
        break;
    case STORE_PUT:
        if (!request->write.source_key ||
            find_version(bucket, request, request->write.source_key, NULL))
            write_object(bucket, request, request->write.body.bytes, request->write.body.length,
                         now_ms);
        break;
    case STORE_COPY:
        copy(bucket, request, now_ms);
        break;
    case STORE_VERSIONING:
        break;
    default:
        refuse(request, ERR_UNSUPPORTED, "the simulated bucket lacks this operation");
    }
}
