/* gc/delete/trash.h: makes one pass's deletes in one table undoable. One thread uses it.
 *
 *   _tarn/trash/START-ID/BATCH.EXPIRY.v1-manifest     written after the copies, before the deletes
 *   _tarn/trash/START-ID/BATCH-NUMBER.EXPIRY.v1-copy
 *   _tarn/trash/START-ID/end.EXPIRY.v1-end            absent if the pass was cut short */
#pragma once

#include "gc/delete/batch.h"

struct trash {
    const struct deleter *deleter;
    const char *table;
    int64_t duration_ms; /* 0: no trash */
    void *context;
    bool (*proceed)(void *context); /* asked between groups of copies */

    /* Zero at first. */
    char *pass; /* START-ID */
    size_t batches;
    bool by_markers;
    struct strings manifests;
    int64_t expires_ms; /* of the last manifest */
};

/* Puts the batch's pending files in the trash, but for Tarn's own. Afterwards a file is pending
 * only if it can be brought back, unless this fails: then none may go. */
int trash_add(struct trash *trash, struct batch *batch, struct err *err);
/* Removes the copies of files that no request ever named. */
void trash_drop_unused(struct trash *trash, const struct batch *batch);
/* Tries to restore these files of this pass. On a versioned bucket that works without a trash too.
 */
void trash_bring_back(const struct trash *trash, const struct strings *keys);
/* Marks the pass as `complete`, if it is, and frees what the trash holds. */
void trash_close(struct trash *trash, bool complete);
