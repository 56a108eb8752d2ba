/* gc/discover/catalog_tables.h: the catalogs' tables as neighbours, wherever they lie (safety rule
 * 5). */
#pragma once

#include "gc/discover/neighbours.h"

/* What may reference files, and cannot be read. Zeroed at first. */
struct catalog_gaps {
    struct catalog_gap {
        char *address; /* of a table whose store cannot be opened; NULL for a catalog that failed */
        enum err_code code;
        char *why;
    } * items;
    size_t count;
};

/* Adds every table that the policy's catalogs have had since `since_us`, unless `out` is NULL, and
 * replaces `gaps`. Fails only if the work is cancelled. */
int catalog_tables_as_neighbours(struct gc *gc, const struct gc_policy *policy, int64_t since_us,
                                 struct work *work, struct neighbours *out,
                                 struct catalog_gaps *gaps, struct err *err);
void catalog_gaps_free(struct catalog_gaps *gaps);
