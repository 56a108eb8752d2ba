/* gc/audit.h: what was deleted, when and why. Threads and prefixes: as in gc/gc.h. */
#ifndef TARN_GC_AUDIT_H
#define TARN_GC_AUDIT_H

#include "gc/gc.h"

struct audit_entry {
    int64_t time_ms;
    const char *key, *table, *reason;
    uint64_t size;
    /* "deleted", "trashed", "restored", "failed", "kept" (called off), or "intended" where a kill
     * left the outcome unknown */
    const char *outcome;
};

typedef void (*audit_fn)(void *context, const struct audit_entry *entry);

/* Gives this state folder's entries under `prefix` from `since_ms` on, oldest first. */
int audit_read(struct gc *gc, const char *prefix, int64_t since_ms, audit_fn each, void *context,
               struct err *err);

#endif
