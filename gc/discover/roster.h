/* gc/discover/roster.h: the tables of the given catalogs, each matched to its root by its location.
 * A policy has one, or NULL if no catalog was given, which every call takes. Threads: any call may
 * overlap any other, except roster_close(). */
#pragma once

#include "gc/discover/neighbours.h"

/* Makes no request to the catalogs. The policy gives the other addresses of the source, and the
 * AWS options. Borrows the clock. */
int roster_open(struct roster **out, const struct strings *uris, const struct source *source,
                const struct gc_policy *policy, struct clock *clock, struct err *err);
void roster_close(struct roster *roster);
/* A hash of the URIs. */
uint64_t roster_fingerprint(const struct roster *roster);

/* Lists the catalogs, unless a listing began at `since_us` or later. Fails only if the work is
 * cancelled: a catalog's failure is kept as the roster's trouble. */
int roster_refresh(struct roster *roster, struct gc *gc, int64_t since_us, struct work *work,
                   struct err *err);

/* These four answer from the last listing. */

/* Whether the catalogs may have tables that the roster lacks; if so, *out says why. */
bool roster_trouble(struct roster *roster, struct err *out);
/* Adds the source's tables at or under the prefix: those that no search would find, and with
 * `exists` any other for which it says yes. */
void roster_add_under(struct roster *roster, const struct source *source, const char *prefix,
                      bool (*exists)(void *context, const char *root), void *context,
                      struct known_tables *out);
/* Adds, in order, the source's tables that hold the key and that no search would find. */
void roster_add_above(struct roster *roster, const struct source *source, const char *key,
                      struct known_tables *out);
/* Gives the address of each table's root once. */
void roster_roots(struct roster *roster, struct strings *out);

/* As finder_root_above(), with the policy's roster. */
int roster_root_above(struct gc *gc, const struct gc_policy *policy, const char *key,
                      int64_t max_age_ms, struct work *work, char **root, struct err *err);

/* What the catalogs say of one table at this moment. It starts zeroed. */
struct roster_answer {
    bool applies; /* catalogs were given, and the table has their format */
    struct catalog_tables entries;
    char *locator;
    struct catalog_facts facts;
    struct err failure; /* of a catalog that has the table, or may have; it is the doubt too */
};

/* One request for each entry at that place. Replaces `out`. Fails only if the work is cancelled. */
int roster_ask(struct roster *roster, struct gc *gc, const struct table_place *place,
               struct work *work, struct roster_answer *out, struct err *err);
/* Changes whenever the table has to be read again. */
uint64_t roster_answer_hash(const struct roster_answer *answer);
void roster_answer_free(struct roster_answer *answer);
