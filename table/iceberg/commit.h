/* table/iceberg/commit.h: an expiry's commit. commit.c drafts it, and there is a file for each way
 * to make it: by the next file's name, by a swap of a catalog's pointer, and by REST updates. */
#pragma once

#include "table/iceberg/offer.h"

extern const struct expirer iceberg_expirer;

/* An expiry_draft's `detail`. */
struct attempt {
    const struct basis *basis;
    const struct catalog_table *entry; /* NULL if no catalog has the table */
    struct catalog_state state;
    char *base_name;      /* of the file that the attempt builds on ... */
    struct document base; /* ... and its content */
    struct expiry expiry;
    char *name;         /* of the new file, unless the catalog writes that ... */
    struct buf content; /* ... and its bytes */
};

/* Each reads a metadata file: by its bare name, or the one that a catalog has. `out` is the
 * caller's to free, even after a failure. `text`, which gets the plain JSON, may be NULL. */
int attempt_read(const struct format_scan *scan, const struct attempt *attempt, const char *name,
                 struct buf *text, struct document *out, struct err *err);
int attempt_read_state(const struct format_scan *scan, const struct attempt *attempt,
                       const struct catalog_state *state, struct document *out, struct err *err);
/* Writes a file with the owner, mode and encryption of the one at `like`. */
int attempt_put(const struct format_scan *scan, const char *key, const struct buf *content,
                const char *like, struct store_condition condition, struct err *err);
/* The same for the attempt's new file. */
int attempt_write(const struct format_scan *scan, const struct expiry_draft *draft,
                  struct store_condition condition, struct err *err);
/* Removes that file again. */
void attempt_withdraw(const struct format_scan *scan, const struct expiry_draft *draft,
                      struct expiry_outcome *out);

/* How often a commit whose fate is unknown is looked for and sent again. */
enum { SETTLE_TRIES = 3 };

/* Sets `base_name` to the highest v<N>. */
int commit_find_by_name(const struct format_scan *scan, struct attempt *attempt, struct err *err);

void commit_by_name(const struct format_scan *scan, const struct expiry_draft *draft,
                    struct expiry_outcome *out);
void commit_by_swap(const struct format_scan *scan, const struct expiry_draft *draft,
                    struct expiry_outcome *out);
void commit_by_updates(const struct format_scan *scan, const struct expiry_draft *draft,
                       struct expiry_outcome *out);
