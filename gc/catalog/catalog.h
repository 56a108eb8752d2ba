/* gc/catalog/catalog.h: catalog.db, the index of which versions reference which files.
 * Threads and processes share it. Each table has a lock of its own, which may be held while waiting
 * on the store; SQLite's write lock never is. A damaged file is set aside, and a new one begun. */
#ifndef TARN_GC_CATALOG_CATALOG_H
#define TARN_GC_CATALOG_CATALOG_H

#include "gc/catalog/db.h"
#include "gc/work.h"

struct catalog;

/* ERR_UNSUPPORTED if a newer release wrote it. */
int catalog_open(struct catalog **out, const char *state_dir, struct err *err);
void catalog_close(struct catalog *catalog);

/* How often this process has met damage. Work that failed while it rose is worth another try. */
uint64_t catalog_damage_count(struct catalog *catalog);

/* A connection for the calling thread, to be given back. */
int catalog_connect(struct catalog *catalog, struct db **out, struct err *err);
/* If the connection met damage, this sets the file aside. NULL is fine. */
void catalog_release(struct catalog *catalog, struct db *db);

/* Waits for the lock of this name, which excludes other threads and processes, and returns a
 * descriptor to close. `waited` may be NULL. */
int catalog_lock(struct catalog *catalog, const char *name, struct work *work, bool *waited,
                 struct err *err);

#endif
