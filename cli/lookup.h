/* cli/lookup.h: what is at the addresses that settings name. Each is the address of a folder, as
 * backend/scheme.h defines it. A `char *` result belongs to the caller. */
#pragma once

#include "backend/scheme.h"

/* 1 if there is such a folder on this host, even an empty one, or a key under that address in the
 * store; else 0, or -1. */
int lookup_exists(struct store *store, const char *address, struct err *err);
bool lookup_is_empty(const char *path);

/* Adds the names of the files and folders (with their '/') right under the prefix. It stops at
 * about `most` of them, and at a failure. */
void lookup_names(struct store *store, const char *prefix, size_t most, struct strings *names);

/* The edit distance, where letter case makes no difference. */
size_t lookup_distance(const char *a, const char *b);
/* An address that exists and differs little from this one, and only after its first `fixed` bytes,
 * which end with a '/'. NULL if there is none. */
char *lookup_nearest(struct store *store, const char *address, size_t fixed);

/* 1 if the prefix lies in a table whose root is at or under `top`, and holds no table itself; else
 * 0, or -1. With 1, the caller frees *root. */
int lookup_table_around(struct store *store, const char *top, const char *prefix, char **root,
                        struct err *err);
