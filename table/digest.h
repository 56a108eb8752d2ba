/* table/digest.h: reads many metadata files, each only once in its life.
 * A digest is what a reader made of one file. It is kept as a memo; files without one are fetched
 * through a prefetch queue. For the thread that read() was called on, and every callback runs
 * there. */
#pragma once

#include "table/format.h"

/* A digest is any bytes. These give it a simple shape: numbers and texts, one after another. */
void digest_put_number(struct buf *out, int64_t number);
/* The text holds no NUL. */
void digest_put_text(struct buf *out, const void *text, size_t length);

/* What is left of one to read. Past its end there are only 0 and "". */
struct digest {
    const char *at, *end;
};

struct digest digest_of(const struct buf *bytes);
bool digest_more(const struct digest *digest);
int64_t digest_number(struct digest *digest);
const char *digest_text(struct digest *digest);

/* Appends the digest of a file's `content` to `out`. */
typedef int (*digest_make_fn)(void *context, size_t index, const struct buf *content,
                              struct buf *out, struct err *err);

struct digest_job {
    const struct object *const *objects;
    size_t count;
    uint64_t max_size; /* a longer file is ERR_UNSUPPORTED */
    uint64_t version;  /* of the digests' layout: a memo of any other is made afresh */
    void *context;
    /* Optional: a hash of whatever else make() depends on for this file. */
    uint64_t (*stamp)(void *context, size_t index);
    /* Optional: whether a memo serves after the files that came before it this time. */
    bool (*fits)(void *context, struct digest memo);
    digest_make_fn make; /* runs just before the file's use() */
    /* Gets each file in order. `fault` is NULL, or says why `digest` is empty: the file has gone or
     * changed (ERR_NOT_FOUND), or the store keeps it back (ERR_DENIED). Or it is ERR_CORRUPT or
     * ERR_UNSUPPORTED, and `digest` is what make() had appended. -1 ends the job. */
    int (*use)(void *context, size_t index, struct digest digest, const struct err *fault,
               struct err *err);
};

/* Fails if use() does, or the store. */
int digest_run(struct format_scan *scan, const struct digest_job *job, struct err *err);
