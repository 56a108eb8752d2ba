/* tests/gc/simulation/bucket.h: a bucket in memory, without versioning, that answers as S3 does. */
#pragma once

#include "backend/store.h"

struct sim_object {
    struct object object;
    char *bytes;
    char token[STORE_TOKEN_SIZE];
    struct sim_file *file; /* whose bytes these are, or NULL; the bucket does not look at it */
};

struct sim_bucket {
    struct sim_object **objects; /* in key order */
    size_t count;
    unsigned page_size;
    bool conditional_deletes;
};

/* An object lasts until its key is written or removed. */
struct sim_object *sim_bucket_find(const struct sim_bucket *bucket, const char *key);
struct sim_object *sim_bucket_put(struct sim_bucket *bucket, const char *key, const void *bytes,
                                  size_t length, int64_t mtime_ms);
void sim_bucket_remove(struct sim_bucket *bucket, const char *key);
void sim_bucket_free(struct sim_bucket *bucket);

/* Does the request's work and sets its results, but does not call done(). Not for a DELETE. */
void sim_bucket_serve(struct sim_bucket *bucket, struct store_request *request, int64_t now_ms);
