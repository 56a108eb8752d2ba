/* gc/index/index.h: catalog.db, the index of which versions reference which files.
 * Threads and processes share it. Each table has a lock of its own, which may be held while waiting
 * on the store; SQLite's write lock never is. A damaged file is set aside, and a new one begun. */
#pragma once

#include "gc/index/db.h"
#include "gc/model/work.h"

struct ref_index;

/* ERR_UNSUPPORTED if a newer release wrote it. */
int ref_index_open(struct ref_index **out, const char *state_dir, struct err *err);
void ref_index_close(struct ref_index *index);

/* How often this process has met damage. Work that failed while it rose is worth another try. */
uint64_t ref_index_damage_count(struct ref_index *index);

/* A connection for the calling thread, to be given back. */
int ref_index_connect(struct ref_index *index, struct db **out, struct err *err);
/* If the connection met damage, this sets the file aside. NULL is fine. */
void ref_index_release(struct ref_index *index, struct db *db);

/* Waits for the lock of this name, which excludes other threads and processes, and returns a
 * descriptor to close. `waited` may be NULL. */
int ref_index_lock(struct ref_index *index, const char *name, struct work *work, bool *waited,
                   struct err *err);
