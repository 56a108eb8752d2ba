/* table/iceberg/list_chain.h: manifest lists as edits of the list before. Pure.
 *
 * Where manifests are never merged, each list repeats its predecessor and adds one entry. Kept
 * whole, the lists of a table would grow with the square of their number, in memory and in the
 * index. */
#pragma once

#include "table/iceberg/manifest.h"
#include "table/iceberg/table.h"

/* What one or more lists say about a manifest. */
struct list_claim {
    struct list_entry entry;
    struct need need;          /* the caller's, as is ... */
    struct manifest *manifest; /* ... this */
    size_t position;           /* in the last list that had it */
    uint64_t hash;
    UT_hash_handle hh;
    char bytes[]; /* of the entry, in a list's digest */
};

/* `{0}` is a chain whose current list is empty. */
struct list_chain {
    struct list_claim *claims; /* each distinct one, in the order in which they came */
    struct list_claim **current;
    size_t count;
    uint64_t hash; /* of the current list */
};

/* Appends the edits that turn the current list into the one with this digest. */
void list_chain_edit(struct list_chain *chain, struct digest list, struct buf *edits);
/* Whether the edits were made for the current list. */
bool list_chain_fits(const struct list_chain *chain, struct digest edits);
/* Makes their result the current list. No edits give an empty one. */
void list_chain_apply(struct list_chain *chain, struct digest edits);
/* Empties the current list, so that the same edits can be applied again. */
void list_chain_rewind(struct list_chain *chain);
void list_chain_free(struct list_chain *chain);
