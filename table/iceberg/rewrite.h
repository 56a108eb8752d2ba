/* table/iceberg/rewrite.h: an expiry as the next metadata file, or as the updates from which a REST
 * catalog makes that. Pure. */
#pragma once

#include "table/iceberg/expiry.h"

/* Borrows all that it points to. */
struct rewrite {
    const struct buf *text;          /* of the current file, not compressed */
    const struct document *document; /* parsed from that */
    const struct expiry *expiry;
    const char *address; /* of the current file, for the log */
    int64_t now_ms;
};

/* Appends the next file. Whatever an expiry does not change is copied byte for byte, so unknown
 * fields and numbers of any precision last. ERR_UNSUPPORTED if that cannot be done. */
int rewrite_document(const struct rewrite *rewrite, struct buf *out, struct err *err);
/* How many of the oldest log entries the next file leaves out. */
size_t rewrite_log_excess(const struct document *document);

/* Each gives a new array. The requirements fail if any branch or tag has moved. */
json_t *rewrite_requirements(const struct document *document);
json_t *rewrite_updates(const struct document *document, const struct expiry *expiry);
