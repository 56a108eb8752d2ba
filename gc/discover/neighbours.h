/* gc/discover/neighbours.h: the search for tables outside a prefix, any of which may use files in
 * it (safety rule 5). Any thread may call. */
#pragma once

#include "gc/discover/finder.h"
#include "gc/model/context.h"

struct neighbour {
    const struct source *source;
    char *root;
    const struct format *format;
    bool named; /* it lies in a source of --references-from */
};

/* Zeroed at first. */
struct neighbours {
    struct neighbour *items; /* one table may come twice */
    size_t count;
    int64_t since_us, complete_us,
        serves_until_us; /* the earliest of all places, as in struct search_result */
    struct gc_search report;
};

/* Searches --references-from, the gc's source unless the prefix is all of it, and what is around
 * that. Of `terms` it reads only the kind, the bound and the rest. */
int neighbours_search(struct gc *gc, const struct gc_policy *policy, const char *prefix,
                      struct search_terms terms, struct work *work, struct neighbours *out,
                      struct err *err);
/* A table of the gc's source is always read as one of it, however it was found. */
void neighbours_add(struct gc *gc, const struct source *source, const struct known_table *table,
                    bool named, struct neighbours *out);
void neighbours_free(struct neighbours *neighbours);
