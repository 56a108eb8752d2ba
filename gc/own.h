/* gc/own.h: Tarn's own objects, under `_tarn/` in a table's root. Their names say what they are and
 * when they expire, so a listing is enough to classify them. Pure. */
#ifndef TARN_GC_OWN_H
#define TARN_GC_OWN_H

#include <stdint.h>

#define OWN_FOLDER "_tarn/"
#define OWN_HOLDS OWN_FOLDER "holds/"
#define OWN_TRASH OWN_FOLDER "trash/"
#define OWN_USERS OWN_FOLDER "users/"
#define OWN_LEASE OWN_FOLDER "lease"

enum own_kind {
    OWN_NONE,     /* not under `_tarn/` */
    OWN_OTHER,    /* the lease, a note of a user, a probe, or a newer release's: never expires */
    OWN_COPY,     /* a deleted file: class trash until it expires, then reclaimable */
    OWN_MANIFEST, /* lists deleted files: class metadata until it expires, then reclaimable */
    OWN_END,      /* marks a pass that ran to its end: likewise */
    OWN_HOLD,     /* likewise; and until it expires nothing in the table is reclaimable */
};

struct own_object {
    enum own_kind kind;
    /* INT64_MAX for what never expires, such as a hold that this release cannot read */
    int64_t expires_ms;
};

/* Where `_tarn/` starts a component of the key, or NULL. No table lies under it. */
__attribute__((nonnull)) const char *own_folder_in(const char *key);
/* `path` is relative to the table's root. */
struct own_object own_parse(const char *path);

/* The key of a copy, manifest, end mark or hold in that table. The caller frees it. */
char *own_key(const char *table, const char *stem, struct own_object object);

#endif
