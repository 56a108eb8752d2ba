/* fs/modes.h: the modes and owners that were given to a bucket's keys on this host. The bucket has
 * no place for them, so they are in `modes.db` in the state folder, which mounts share. That file
 * is made when the first is set. Threads: the caller locks. */
#pragma once

#include "backend/store.h"

struct modes;

/* Borrows the store. */
int modes_open(struct modes **out, const char *state_dir, const struct store *store,
               struct err *err);
/* NULL is fine. */
void modes_close(struct modes *modes);

/* 1 if the key has some, 0 if it has none, or -1. A folder's key ends in '/'. */
int modes_get(struct modes *modes, const char *key, struct permissions *out, struct err *err);
/* NULL drops what the key has. */
int modes_set(struct modes *modes, const char *key, const struct permissions *permissions,
              struct err *err);
/* Gives the keys at and under the folder `to` what those under `from` have. */
int modes_copy_under(struct modes *modes, const char *from, const char *to, struct err *err);
int modes_drop_under(struct modes *modes, const char *prefix, struct err *err);
