/* gc/index/elsewhere.h: the tables of other stores that an index knows to reference files under
 * an address. Any thread may call. */
#pragma once

#include "table/format.h"

/* All of it is borrowed for the call. */
struct distant_table {
    const char *store; /* its identity */
    const char *address;
    const struct format *format;
    bool whole; /* a read of it has succeeded */
    const char *low,
        *high; /* the first and last of those files, by their paths below the address */
};

typedef void (*distant_fn)(void *context, const struct distant_table *table);

/* Looks in the index of that state folder, but not at the store `own`. One that is missing or
 * cannot be read knows nothing, as if it were lost. */
void elsewhere_find(const char *state_dir, const char *own, const char *address, distant_fn each,
                    void *context);
