/* cache/trails.h: notices small files that are read one after another, in either direction and by
 * any number of threads, and fetches the next ones. For Parquet files, it is their footers. Each
 * file that was fetched ahead and then read pays for two more, so a wrong guess soon stops. */
#ifndef TARN_CACHE_TRAILS_H
#define TARN_CACHE_TRAILS_H

#include "cache/state.h"

struct trails *trails_new(void);
void trails_free(struct trails *trails);

/* A reader has come to the file's end, and that came from the store. `whole`: from its start. */
void trails_note_end(struct cache *cache, struct usage *usage, bool whole);

#endif
