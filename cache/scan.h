/* cache/scan.h: fetching by column: the chunk that is being read, and the same columns of the next
 * row groups and of the next files of the table or folder. */
#ifndef TARN_CACHE_SCAN_H
#define TARN_CACHE_SCAN_H

#include "cache/state.h"

/* Learns from a read of a file whose footer is loaded, or saves it until it is. */
struct column_news scan_observe(struct usage *usage, struct span read);
/* The footer's loading has ended, well or not. */
void scan_note_footer(struct cache *cache, struct usage *usage);

/* What the reader will go on to read of the chunk that the read is for. */
struct span scan_rest_of_chunk(const struct usage *usage, struct span read,
                               const struct column_news *news);
/* Fetches the chunk that the read is for. */
void scan_fetch_chunk(struct cache *cache, struct usage *usage, struct span read,
                      const struct column_news *news);
/* Fetches the columns in use from that row group on. */
void scan_fetch_ahead(struct cache *cache, struct usage *usage, uint32_t group);

#endif
