/* gc/delete/audit_log.h: STATE/audit.log, one JSON object on each line. It is apart from the
 * catalog so that it outlives it. Any thread of any process may append while others read. */
#ifndef TARN_GC_DELETE_AUDIT_LOG_H
#define TARN_GC_DELETE_AUDIT_LOG_H

#include "gc/audit.h"
#include "gc/deleter.h"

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

#endif
