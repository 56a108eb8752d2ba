/* fs/meters.h: where the bytes came from that one process and its descendants read.
 * Threads: any call may overlap any other, except meters_free(). */
#pragma once

#include "cache/cache.h"

#include <sys/types.h>

struct meters;

struct meters *meters_new(void);
void meters_free(struct meters *meters);

/* Starts to count for the descendants of `ancestor`. The tag is never 0. */
uint64_t meters_start(struct meters *meters, pid_t ancestor);
struct cache_origin meters_stop(struct meters *meters, uint64_t tag);

/* For an open: the tag that covers this thread, or 0. Free while nothing is being counted. */
uint64_t meters_tag(struct meters *meters, pid_t thread);
/* For a read. A tag that is 0 or has stopped is ignored. */
void meters_add(struct meters *meters, uint64_t tag, const struct cache_origin *origin);
