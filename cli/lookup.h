/* cli/lookup.h: what is at the addresses that settings name. Each is the address of a folder, as
 * backend/scheme.h defines it. A `char *` result belongs to the caller. */
#ifndef TARN_CLI_LOOKUP_H
#define TARN_CLI_LOOKUP_H

#include "backend/scheme.h"

/* 1 if the store has a key under the prefix, 0 if it has none, or -1. */
int lookup_has_keys(struct store *store, const char *prefix, struct err *err);
/* The same for a folder of this host, which may be empty, or for an address in the store. */
int lookup_exists(struct store *store, const char *address, struct err *err);
bool lookup_is_empty(const char *path);

/* The edit distance, where letter case makes no difference. */
size_t lookup_distance(const char *a, const char *b);
/* An address that exists and differs little from this one, and only after its first `fixed` bytes,
 * which end with a '/'. NULL if there is none. */
char *lookup_nearest(struct store *store, const char *address, size_t fixed);

/* 1 if the prefix lies in a table whose root is at or under `top`, and holds no table itself; else
 * 0, or -1. With 1, the caller frees *root. */
int lookup_table_around(struct store *store, const char *top, const char *prefix, char **root,
                        struct err *err);

#endif
