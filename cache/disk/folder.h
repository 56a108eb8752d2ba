/* cache/disk/folder.h: the cache's folder. All that Tarn keeps there is in one sub-folder, whose
 * name carries the version of the format. That holds the blocks' files and, after a clean close,
 * their order of eviction. Nothing else is ever touched. */
#pragma once

#include "base/buf.h"
#include "base/clock.h"
#include "base/err.h"
#include "cache/disk/block_file.h"

/* Makes and locks the sub-folder. Closing *fd unlocks it. ERR_BUSY if another mount has it,
 * ERR_UNSUPPORTED if a newer release made it, and ERR_NO_SPACE if the disk is full. */
int cache_folder_open(const char *path, struct clock *clock, int *fd, struct err *err);
/* The unit in which files take space there. */
uint32_t cache_folder_unit(int folder);
/* Whether direct I/O there is known to take memory that starts at any multiple of `bytes`. */
bool cache_folder_takes_alignment(int folder, uint32_t bytes);
/* The space that the folders themselves take. */
uint64_t cache_folder_overhead(int folder);
/* The blocks that have a file. The caller frees the array. */
struct block_id *cache_folder_list(int folder, size_t *count);

/* A block's place in the order of eviction. */
struct block_rank {
    struct block_id id;
    uint64_t segment;
};

/* The order is only advice: a failure to save it, or a damaged one, is no error. */
void cache_order_save(int folder, const struct block_rank *ranks, size_t count);
/* Reads at most `max` ranks. The caller frees the array. */
struct block_rank *cache_order_load(int folder, size_t max, size_t *count);
