/* cli/lookup.h: what is at the addresses that settings name. An address is a folder's URL, spelt as
 * a store spells its own, with a '/' at the end. A `char *` result belongs to the caller. */
#ifndef TARN_CLI_LOOKUP_H
#define TARN_CLI_LOOKUP_H

#include "backend/source.h"

/* The address of a URL or of an absolute path. */
char *lookup_address(const char *text);
/* The path in a local address, or NULL for a bucket's. */
const char *lookup_path(const char *address);

/* 1 if the store has a key under the prefix, 0 if it has none, or -1. */
int lookup_has_keys(struct store *store, const char *prefix, struct err *err);

#endif
