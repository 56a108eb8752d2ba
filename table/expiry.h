/* table/expiry.h: how a format offers to shorten a table's history by a commit (safety rule 11).
 *
 * read() makes an offer, for reports. To take it up, gc has the format draft the commit on the
 * version that is current by then, writes the intent to the audit log, and has the draft committed.
 * An expiry deletes no file of the table. */
#pragma once

#include "base/buf.h"
#include "base/err.h"

#include <stdint.h>

struct format_scan;
struct format_table;

/* How much history an expiry must leave, besides what the table's own settings ask for. */
struct expiry_terms {
    int64_t now_ms;
    int64_t retain_ms; /* in place of the table's own age limit */
    int64_t asked_ms;  /* the operator's --retain, or 0: no branch keeps less */
    int64_t keep_versions;
};

/* What an expiry takes. `{0}` is nothing. */
struct expiry_list {
    struct strings snapshots; /* their ids, oldest first */
    struct strings refs;      /* branches and tags that have passed their own age limit */
};

bool expiry_list_is_empty(const struct expiry_list *list);
struct expiry_list expiry_list_copy(const struct expiry_list *list);
void expiry_list_free(struct expiry_list *list);

/* It starts zeroed. */
struct expiry_offer {
    struct expiry_terms terms;
    struct expiry_list due;
    int64_t next_ms;    /* when more may fall due with no new write; 0: never */
    uint64_t for_sinks; /* snapshots that stay only because a streaming sink looks for them */
    uint64_t *freed;    /* hashes of the keys that no version needs afterwards */
    size_t freed_count;
    void *basis; /* the format's own */
};

/* For the reader: add each key, and then sort them. */
void expiry_offer_add(struct expiry_offer *offer, const char *key);
void expiry_offer_sort(struct expiry_offer *offer);
/* For figures only, since it goes by a hash. */
bool expiry_offer_frees(const struct expiry_offer *offer, const char *key);

/* One attempt at an expiry. It starts zeroed. */
struct expiry_draft {
    struct expiry_list list; /* if this is empty, there is nothing to commit */
    char *key;               /* the file that the commit writes, or that a catalog will replace */
    bool by_name;            /* taking that key is the commit, so put-if-absent must work */
    void *detail;            /* the format's own */
};

enum expiry_end {
    EXPIRY_COMMITTED,
    EXPIRY_OUTRUN,  /* another commit came first, so a new draft is worth a try */
    EXPIRY_FAILED,  /* nothing was committed */
    EXPIRY_UNKNOWN, /* it may have been committed, or may yet be */
};

/* It starts zeroed, and is the caller's to free. */
struct expiry_outcome {
    enum expiry_end end;
    struct err why; /* unless it was committed */
    /* The commit took, or may have taken, what a concurrent one needs. Nothing may be deleted in
     * the table until a person has looked at it. */
    char *loss;
    char *note;
    struct strings written, removed; /* keys */
};

void expiry_outcome_free(struct expiry_outcome *outcome);

/* `table` is from a read that did not refuse it. The scans have no sink and no addresses. */
struct expirer {
    /* Why Tarn may not commit to the table, or NULL. The text belongs to `table`. Pure. */
    const char *(*obstacle)(const struct format_table *table);
    /* Writes nothing. ERR_STALE if the table is no longer the one that was read, or its settings
     * have changed. `out` is to be freed even after a failure. */
    int (*draft)(const struct format_scan *scan, const struct format_table *table,
                 struct expiry_terms terms, struct expiry_draft *out, struct err *err);
    /* Settles a lost reply as far as that can be done, and removes the file of a lost attempt. */
    void (*commit)(const struct format_scan *scan, const struct expiry_draft *draft,
                   struct expiry_outcome *out);
    void (*free_draft)(struct expiry_draft *draft);
    void (*free_basis)(void *basis);
};

void expiry_offer_free(const struct expirer *expirer, struct expiry_offer *offer);
