/* cache/disk/queue.h: the frames that wait for the disk. One in the buffer takes room that
 * read-ahead needs, so it is due at once. One in the memory tier is deferred until reads pause, for
 * a few seconds at most: writing takes processor time from the query that is running. */
#ifndef TARN_CACHE_DISK_QUEUE_H
#define TARN_CACHE_DISK_QUEUE_H

#include "cache/state.h"

void queue_init(struct disk *disk);
/* Queues a dirty frame, once no more of its pieces are on their way. */
void queue_if_ready(struct cache *cache, struct frame *frame);
/* It is no longer to be written. Any frame will do. */
void queue_withdraw(struct cache *cache, struct frame *frame);
/* Makes the frame due, if it is deferred. */
void queue_hurry(struct cache *cache, struct frame *frame);
/* Makes up to `count` deferred frames due, if their time has come. If none is due then, waits for
 * that time, or for a signal to the writer. */
void queue_await_work(struct cache *cache, unsigned count);

/* These pieces of the block were written, or failed to be. */
void queue_note_written(struct cache *cache, const struct block *block, unsigned pieces);
/* Whether the disk has shown that it cannot keep up with the store. */
bool queue_is_behind(const struct cache *cache);

#endif
