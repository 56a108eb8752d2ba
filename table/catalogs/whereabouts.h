/* table/catalogs/whereabouts.h: where a catalog's table keeps its files, by its current metadata.
 */
#pragma once

#include "table/format.h"

/* The format of the tables that catalogs hold. Its first marker is their usual metadata folder. */
const struct format *catalog_format(void);

/* The addresses are as the metadata spells them. Each text may be NULL. */
struct whereabouts {
    char *uuid, *location, *metadata_folder;
    struct strings data_folders; /* those that its properties name */
    bool has_branches;           /* its catalog has */
};

struct whereabouts whereabouts_of(json_t *metadata);
/* The same from a metadata file. `out` is zeroed after a failure. */
int whereabouts_read(struct store *store, enum store_priority priority, const char *key,
                     struct whereabouts *out, struct err *err);
void whereabouts_free(struct whereabouts *whereabouts);
