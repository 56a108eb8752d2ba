/* cache/disk/recovery.h: finds the blocks that an earlier mount left. The files are the only index,
 * so a crash loses nothing that was written. They are read in the background, and an object that is
 * opened meanwhile has its own looked for at once. */
#pragma once

#include "cache/index.h"

/* Unlocked. Waits a moment, which is enough for all but a very large cache. */
void recovery_start(struct cache *cache);
/* Looks for one object's files. Lets go of the lock meanwhile. */
void recovery_probe(struct activity *activity);
/* Unlocked. Once the writer has stopped: ends the search, and saves the order for the next one. */
void recovery_finish(struct cache *cache);
