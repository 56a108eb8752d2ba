/* cache/disk/load.h: reads pieces from the disk tier, for a reader or ahead of one. */
#ifndef TARN_CACHE_DISK_LOAD_H
#define TARN_CACHE_DISK_LOAD_H

#include "cache/state.h"

/* Reads and checks the `wanted` pieces into new ones, and lets go of the lock meanwhile. If it
 * cannot, `pieces` stays empty. A file that fails is dropped. */
bool disk_load(struct cache *cache, struct activity *activity, uint64_t number, unsigned wanted,
               struct piece *pieces[BLOCK_PIECES]);
/* Loads the pieces that are marked `preloaded` in the background. */
void disk_preload(struct cache *cache, struct activity *activity, struct block *block);

/* Marks as preloaded those of the pieces that only the disk has and that nobody is loading ahead,
 * if the buffer has room, and returns them. */
unsigned disk_claim_ahead(struct cache *cache, struct block *block, unsigned pieces);
/* Takes the claimed ones of `pieces`, as disk_load() left them. */
void disk_keep_ahead(struct cache *cache, struct block *block, unsigned claimed,
                     struct piece *const pieces[BLOCK_PIECES]);

#endif
