/* cache/usage.h: the objects that are in use, the tables and folders that they belong to, and the
 * facts about both that admission needs. */
#ifndef TARN_CACHE_USAGE_H
#define TARN_CACHE_USAGE_H

#include "cache/state.h"

void usages_init(struct usages *usages);
/* None may be held. */
void usages_free(struct cache *cache);

/* Unlocked. Returns the object's usage, held. */
struct usage *usage_acquire(struct cache *cache, const struct object *object);
/* A usage that is held is not freed. */
struct usage *usage_hold(struct cache *cache, struct usage *usage);
void usage_release(struct cache *cache, struct usage *usage);
/* Frees the entry's usage, if it has one that nobody holds. */
void usage_drop_idle(struct cache *cache, struct entry *entry);

/* A reader has asked for some of it. */
void usage_note_read(struct cache *cache, struct usage *usage);
/* And that was data, as opposed to a Parquet file's footer. */
void usage_note_data(struct usage *usage);

/* block_get(), for a block that may come to hold pieces. */
struct block *usage_block(struct cache *cache, struct usage *usage, uint64_t number);

/* Adds what is known of the object and its table. `usage` may be NULL. */
void usage_add_facts(const struct usage *usage, struct admission_facts *facts);
/* Has the object's blocks judged again once its query is over. */
void usage_defer_admission(struct cache *cache, struct usage *usage);
/* Judges them now. */
void usage_decide(struct cache *cache, struct usage *usage);
/* Unlocked: the thread that does so for each query that goes quiet, until the cache closes. */
void *usages_run_decider(void *argument);

/* Whether a folder below the first `root_length` bytes of `key` is one that engines skip. */
bool key_is_hidden(const char *key, size_t root_length);

#endif
