/* cache/disk/tier.h: the disk tier. One thread directs all its writing and removing, and removes
 * before it writes, so the folder never outgrows its limit however fast data arrives. */
#pragma once

#include "cache/index.h"

#include <pthread.h>

struct disk {
    int folder; /* -1: the tier is off */
    uint32_t unit;
    struct policy policy;
    pthread_t writer, recoverer;
    struct pool *helpers; /* the writer's */
    pthread_cond_t work;
    unsigned preloads;         /* that are running in the background */
    struct block_id *removals; /* files that the writer is to remove */
    size_t removal_count;
    uint32_t last_generation;
    uint64_t folder_bytes;
    int64_t paused_until_us, slow_until_us;
    bool absorbing;     /* writes go to the page cache */
    uint64_t shortfall; /* of the capacity, on a disk that turned out full */
    int64_t shortfall_until_us, warned_us;
    uint64_t unrecovered_bytes; /* at most this much lies in files that are not indexed yet */
    bool recovering, stopping;
};

/* Unlocked. Leaves the tier off, with a warning, if the disk is full, or if another mount has
 * the folder. */
int disk_open(struct cache *cache, size_t max_blocks, struct err *err);
/* Unlocked. Finishes the writes that are queued, and saves the order of eviction. */
void disk_close(struct cache *cache);

/* Makes the frame WANTED, if it has pieces that the disk lacks, and the right and the room allow.
 */
void disk_offer(struct cache *cache, struct frame *frame, enum admission_right right);

/* Indexes a file that was found in the folder. */
void disk_adopt(struct cache *cache, struct block *block, const struct block_map *map);
/* Removes the block's file, if it has one. */
void disk_drop(struct cache *cache, struct block *block);
/* Removes a file that is not indexed. */
void disk_discard(struct cache *cache, const struct block_id *id);
/* To be called when `unrecovered_bytes` changed. */
void disk_recount(struct cache *cache);

/* Counts a failed "read" or "write" of a block, and now and then warns of it. */
void disk_note_error(struct cache *cache, const char *action, int error);
/* Unlocked. See `before_disk_io`. */
int disk_injected_fault(const struct cache *cache, bool writing);
