/* gc/formats/iceberg/manifest.h: digests of manifest lists and manifests. Pure. */
#ifndef TARN_GC_FORMATS_ICEBERG_MANIFEST_H
#define TARN_GC_FORMATS_ICEBERG_MANIFEST_H

#include "base/units.h"
#include "gc/formats/digest.h"

/* The limit on a file, and on the paths in it. */
#define MANIFEST_MAX_BYTES (256 * MIB)
enum { MANIFEST_DIGEST_VERSION = 1, MANIFEST_LIST_DIGEST_VERSION = 2 };

/* Its text borrows the digest's bytes, as does that of a manifest_entry. */
struct list_entry {
    const char *path;
    int64_t length;  /* of the manifest, or -1 */
    int64_t entries; /* that it has at least */
};

int manifest_list_digest(const struct buf *content, struct buf *out, struct err *err);
bool manifest_list_next(struct digest *digest, struct list_entry *out);

struct manifest_entry {
    const char *path; /* NULL: a record of a deletion, which neither keeps a file nor frees one */
    enum ref_kind kind;
    uint64_t size;
};

int manifest_digest(const struct buf *content, struct buf *out, struct err *err);
bool manifest_next(struct digest *digest, struct manifest_entry *out);

#endif
