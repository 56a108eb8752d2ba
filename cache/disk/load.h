/* cache/disk/load.h: reads pieces from the disk tier, for a reader or ahead of one. */
#pragma once

#include "cache/index.h"

/* Reads, checks and caches the `wanted` pieces, and those from disk_claim_ahead(). Lets go of the
 * lock meanwhile. On success `pieces` has the wanted ones. A file that fails is dropped. */
bool disk_load(struct activity *activity, uint64_t number, unsigned wanted, unsigned claimed,
               struct piece *pieces[BLOCK_PIECES]);
/* Loads the pieces that are marked `preloaded` in the background. */
void disk_preload(struct activity *activity, struct block *block);

/* Marks as preloaded those of the pieces that only the disk has and that nobody is loading ahead,
 * if the buffer has room, and returns them. */
unsigned disk_claim_ahead(struct cache *cache, struct block *block, unsigned pieces);
