/* table/iceberg/expiry.h: which snapshots, branches and tags an expiry keeps. Pure. */
#pragma once

#include "table/expiry.h"
#include "table/iceberg/document.h"

/* A document's snapshots by id. It borrows the document. */
struct expiry {
    struct expiry_snapshot *items;
    size_t count;
    struct expiry_terms terms;
    struct expiry_list dropped;
    int64_t next_ms; /* these two as in an expiry_offer */
    uint64_t for_sinks;
};

struct expiry expiry_plan(const struct document *document, struct expiry_terms terms);
bool expiry_lists(const struct expiry *expiry, int64_t snapshot_id);
/* False only for a listed snapshot that would be expired. */
bool expiry_keeps(const struct expiry *expiry, int64_t snapshot_id);
void expiry_free(struct expiry *expiry);

/* Why no commit may rest on the plan, from malloc; or NULL. */
char *expiry_doubt(const struct document *document, const struct expiry *expiry);
