/* fs/write/keys.h: what a key's name says about how to write it. Pure. */
#ifndef TARN_FS_WRITE_KEYS_H
#define TARN_FS_WRITE_KEYS_H

#include <stdbool.h>
#include <stddef.h>

/* `_delta_log/<20 digits>.json` or `metadata/v<N>.metadata.json`: written once, put-if-absent, and
 * never truncated. */
bool key_is_commit(const char *key);

/* How a file tells its readers that other files are complete. */
enum seal {
    SEAL_NONE,
    SEAL_DELTA,   /* it names them, as a Delta commit */
    SEAL_ICEBERG, /* likewise, as Iceberg's metadata, whether a catalog points to it or not */
    SEAL_ALL,     /* it speaks for a whole folder, like `_SUCCESS`, or Tarn cannot read it */
};

/* *root_length is that of the table or folder that it speaks of. */
enum seal key_seal(const char *key, size_t *root_length);

/* A commit, or anything else under `_delta_log/`. */
bool key_in_log(const char *key);

/* `NAME#n` or `.NAME.<uuid>.tmp` under `_delta_log/`: an engine's draft, which reaches the store
 * only under the name that it is linked or renamed to. Two hosts pick the same `N.json#1`. */
bool key_stays_local(const char *key);

/* Whether a name is one that a table's writer gives a data file, and never uses again. */
bool name_is_unique_data(const char *name);

/* The length of the key without a `#n` at its end: the name that such a file is renamed to. */
size_t key_final_length(const char *key);

/* The length of the root of the table that a key in `_delta_log/` or a commit belongs to, with its
 * '/'. For any other key, that of its folder. */
size_t key_table_length(const char *key);

#endif
