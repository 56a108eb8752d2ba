/* gc/delete/audit_log.h: STATE/audit.log, one JSON object on each line. It is apart from the
 * index so that it outlives it. Any thread of any process may append while others read. */
#pragma once

#include "gc/delete/deleter.h"

#define AUDIT_INTENDED "intended"

enum { AUDIT_BATCH_DIGITS = 16 };

/* Lines on their way to the log. An outcome settles the intent with the same batch and key. */
struct audit_batch {
    char id[AUDIT_BATCH_DIGITS + 1];
    const struct deleter *deleter;
    const char *table;
    struct buf lines;
};

/* Borrows both. */
struct audit_batch audit_begin(const struct deleter *deleter, const char *table);
void audit_add(struct audit_batch *batch, const char *outcome, const char *key, uint64_t size,
               const char *reason);
/* Returns once the lines that were added are on disk. Even a failure leaves nothing to free, and
 * the batch ready for more. */
int audit_flush(struct audit_batch *batch, struct err *err);
/* The same for lines that only tell what is done already, so a failure is only logged. */
void audit_flush_or_warn(struct audit_batch *batch);

struct audit_entry {
    int64_t time_ms;
    /* Relative to the address that was asked for. A table at or above it is "". */
    const char *key, *table;
    const char *reason;
    uint64_t size;
    /* "deleted", "trashed", "restored", "aborted" (an upload), "expired" (snapshots, by a commit),
     * "failed", "kept" (called off), or "intended" where the outcome is unknown */
    const char *outcome;
};

typedef void (*audit_fn)(void *context, const struct audit_entry *entry);

/* Gives the state folder's entries under `address` from `since_ms` on, oldest first. An address is
 * a store's url, '/' and a prefix, so it does not matter which local directory was the store. */
int audit_read(const char *state_dir, const char *address, int64_t since_ms, audit_fn each,
               void *context, struct err *err);
