/* gc/audit.h: what was deleted, when and why. Any thread may call. */
#ifndef TARN_GC_AUDIT_H
#define TARN_GC_AUDIT_H

#include "base/err.h"

#include <stdint.h>

struct audit_entry {
    int64_t time_ms;
    /* Relative to the address that was asked for. A table at or above it is "". */
    const char *key, *table;
    const char *reason;
    uint64_t size;
    /* "deleted", "trashed", "restored", "failed", "kept" (called off), or "intended" where a kill
     * left the outcome unknown */
    const char *outcome;
};

typedef void (*audit_fn)(void *context, const struct audit_entry *entry);

/* Gives the state folder's entries under `address` from `since_ms` on, oldest first. An address is
 * a store's url, '/' and a prefix, so it does not matter which local directory was the store. */
int audit_read(const char *state_dir, const char *address, int64_t since_ms, audit_fn each,
               void *context, struct err *err);

#endif
