/* table/iceberg/expiry.h: which snapshots the table's owner would keep if it expired old ones
 * now. Only reports use this, for Tarn never commits. Pure. */
#pragma once

#include "table/iceberg/document.h"

/* A document's snapshots by id. It borrows the document. */
struct expiry {
    struct expiry_snapshot *items;
    size_t count;
};

/* `max_age_ms` applies where a branch has no age of its own. */
struct expiry expiry_plan(const struct document *document, int64_t now_ms, int64_t max_age_ms);
bool expiry_lists(const struct expiry *expiry, int64_t snapshot_id);
/* False only for a listed snapshot that would be expired. */
bool expiry_keeps(const struct expiry *expiry, int64_t snapshot_id);
void expiry_free(struct expiry *expiry);
