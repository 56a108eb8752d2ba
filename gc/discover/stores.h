/* gc/discover/stores.h: from the address of a table, anywhere, to a store and a root in it.
 * Threads: any call may overlap any other, except stores_free(). */
#pragma once

#include "gc/model/policy.h"

struct stores;

/* Borrows both. Every source that it gives lives until stores_free(). */
struct stores *stores_new(const struct source *own, struct clock *clock);
void stores_free(struct stores *stores);

bool stores_is_local(const struct source *source);
/* The store's url, '/' and the key. The caller frees it. */
char *stores_address(const struct source *source, const char *key);
/* The reverse: it points into `address`, and is NULL for one in another store. */
const char *stores_key(const struct store *store, const char *address);

/* The whole bucket of the own source; for a local one, the whole machine. */
int stores_surroundings(struct stores *stores, const struct source **out, struct err *err);

/* *root points into `address`. Another bucket is opened with `options`, and fails without them. */
int stores_find(struct stores *stores, const struct source_options *options, const char *address,
                const struct source **source, const char **root, struct err *err);
