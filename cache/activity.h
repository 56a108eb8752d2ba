/* cache/activity.h: the objects that are in use, the tables and folders that they belong to, and
 * the facts about both that admission needs. */
#ifndef TARN_CACHE_ACTIVITY_H
#define TARN_CACHE_ACTIVITY_H

#include "cache/state.h"

void activities_init(struct activities *activities);
/* None may be held. */
void activities_free(struct cache *cache);

/* Unlocked. Returns the object's activity, held. */
struct activity *activity_acquire(struct cache *cache, const struct object *object);
/* An activity that is held is not freed. */
struct activity *activity_hold(struct cache *cache, struct activity *activity);
void activity_release(struct cache *cache, struct activity *activity);
/* Frees the entry's activity, if it has one that nobody holds. */
void activity_drop_idle(struct cache *cache, struct entry *entry);

/* A reader has asked for some of it. */
void activity_note_read(struct cache *cache, struct activity *activity);
/* And that was data, as opposed to a Parquet file's footer. */
void activity_note_data(struct activity *activity);

/* block_get(), for a block that may come to hold pieces. */
struct block *activity_block(struct cache *cache, struct activity *activity, uint64_t number);

/* Adds what is known of the object and its table. `activity` may be NULL. */
void activity_add_facts(const struct activity *activity, struct admission_facts *facts);
/* Has the object's blocks judged again once its query is over. */
void activity_defer_admission(struct cache *cache, struct activity *activity);
/* Judges them now. */
void activity_decide(struct cache *cache, struct activity *activity);
/* Unlocked: the thread that does so for each query that goes quiet, until the cache closes. */
void *activities_run_decider(void *argument);

/* Whether a folder below the first `root_length` bytes of `key` is one that engines skip. */
bool key_is_hidden(const char *key, size_t root_length);

#endif
