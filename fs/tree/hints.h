/* fs/tree/hints.h: the cache's questions (struct cache_hints), answered from the listings at hand.
 * Threads: the caller holds the tree's lock. */
#pragma once

#include "cache/cache.h"
#include "fs/tree/folders.h"

/* Completes a hint whose `in_table` and `table_length` hold what the reaper knows. */
void hints_describe(struct folders *folders, const char *key, struct cache_hint *hint);
size_t hints_following(const struct folders *folders, const char *prefix, const char *key,
                       struct object *out, size_t max);
size_t hints_preceding(const struct folders *folders, const char *key, struct object *out,
                       size_t max);
