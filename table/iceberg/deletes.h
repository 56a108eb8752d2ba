/* table/iceberg/deletes.h: in which versions a data file has deleted rows. No delete file is
 * opened, so one counts wherever its manifest entry lets it apply. Pure. `{0}` holds none. */
#pragma once

#include "table/iceberg/manifest.h"
#include "table/spans.h"

struct deletes {
    struct deletes_item *items;
    size_t count;
};

/* What decides which delete files apply to a data file. `{0}` is one that no entry has named. */
struct placement {
    enum { PLACED_NOWHERE, PLACED_ONCE, PLACED_VARIOUSLY } how;
    uint64_t partition;
    int64_t sequence;
};

/* Both take an entry whose sequence number has been inherited, or is unknown. */
void placement_add(struct placement *placement, const struct manifest_entry *data);
void deletes_add(struct deletes *deletes, const struct manifest_entry *entry,
                 const struct spans *read_by);
/* Once, between the last deletes_add() and the first deletes_find(). */
void deletes_index(struct deletes *deletes);
/* Adds the versions in which any may apply to the data file of that name. */
void deletes_find(const struct deletes *deletes, const char *name,
                  const struct placement *placement, struct spans *out);
void deletes_free(struct deletes *deletes);
