/* cli/meanings.h: the folders that a section's name may mean, and whether any of them exists. */
#pragma once

#include "cli/options.h"

/* Where a name is read. Addresses are as in cli/lookup.h. */
struct scope {
    const struct settings *settings;
    struct store *store;
    struct clock *clock;
    const char *root; /* the store's address */
    const char *base; /* the address of the SOURCE or TARGET */
    bool verify;      /* else it asks the store only what it must to choose among meanings */
};

struct meaning {
    char *address;
    bool doubtful; /* another address is more likely meant */
};

struct meanings {
    struct meaning *all; /* the likeliest first */
    size_t count;
    const char *found; /* the first address that is known to exist, or NULL */
};

/* With `verify`, fails if the name matches nothing (ERR_NOT_FOUND) or the store would not say. A
 * name that is plainly for another store is no failure. Either way *out is filled, and must be
 * freed. */
int meanings_find(struct meanings *out, const struct scope *scope, const char *name,
                  struct err *err);
void meanings_free(struct meanings *meanings);
