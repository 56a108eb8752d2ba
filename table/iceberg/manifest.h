/* table/iceberg/manifest.h: digests of manifest lists and manifests. Pure. */
#pragma once

#include "base/units.h"
#include "table/digest.h"

/* The limit on a file, and on the paths in it. */
#define MANIFEST_MAX_BYTES (256 * MIB)
enum { MANIFEST_DIGEST_VERSION = 3, MANIFEST_LIST_DIGEST_VERSION = 5 };

/* Its text borrows the digest's bytes, as do those of a manifest_entry. */
struct list_entry {
    const char *path;
    int64_t length;   /* of the manifest, or -1 */
    int64_t files;    /* its added and existing entries, at least */
    bool counted;     /* the list gives both counts */
    int64_t sequence; /* which its new entries inherit, or SEQUENCE_UNKNOWN */
};

/* Both of these are a digest_job's make(), and need no context. After a failure `out` holds the
 * entries that could be read. */
int manifest_list_digest(void *context, size_t index, const struct buf *content, struct buf *out,
                         struct err *err);
int manifest_digest(void *context, size_t index, const struct buf *content, struct buf *out,
                    struct err *err);

enum { NO_PARTITION = 0 };
enum { SEQUENCE_UNKNOWN = -1, SEQUENCE_INHERITED = -2 };

/* An added or existing entry. The record of a deletion neither keeps a file nor frees one. */
struct manifest_entry {
    const char *path;
    enum ref_kind kind;
    uint64_t size;
    uint64_t partition; /* a hash of its values */
    int64_t sequence;
    bool by_equality;
    const char *target; /* the one data file that a delete file applies to, or "" */
};

void manifest_list_put(struct buf *out, struct list_entry entry);
bool manifest_list_next(struct digest *digest, struct list_entry *out);
bool manifest_next(struct digest *digest, struct manifest_entry *out);
