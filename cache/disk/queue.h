/* cache/disk/queue.h: the frames that wait for the disk. One in the buffer takes room that
 * read-ahead needs, so it is due at once. One in the memory tier is deferred until reads pause, for
 * a few seconds at most: writing takes processor time from the query that is running.
 *
 *   state     the frame                                  goes on to
 *   NONE      has nothing for the disk, or was refused   WANTED
 *   WANTED    waits for pieces that are on their way     DEFERRED, DUE, NONE
 *   DEFERRED  waits for a pause in the reads             DUE, NONE
 *   DUE       waits for the writer                       NONE, as its write begins */
#pragma once

#include "cache/cache.h"

#include <sys/queue.h>

enum write_state { WRITE_NONE, WRITE_WANTED, WRITE_DEFERRED, WRITE_DUE };

/* Part of each frame. */
struct queue_node {
    TAILQ_ENTRY(frame) link;
    int64_t deferred_us;
    enum write_state state;
    bool evicts; /* the write may evict */
};

/* The writer's work since it was last idle. Older work counts for less. */
struct backlog {
    bool exists;
    int64_t since_us;
    uint64_t queued, written;
};

struct write_queue {
    TAILQ_HEAD(frame_queue, frame) due, deferred;
    unsigned due_count;
    struct backlog backlog;
};

struct block;

void queue_init(struct write_queue *queue);
/* Makes a move of the table above. */
void queue_move(struct cache *cache, struct frame *frame, enum write_state to);
/* Whether the frame is deferred or due. NULL is neither. */
bool queue_has(const struct frame *frame);
/* Queues a frame that is WANTED, once no more of its pieces are on their way. */
void queue_if_ready(struct cache *cache, struct frame *frame);
/* Makes the frame due, if it is deferred. */
void queue_hurry(struct cache *cache, struct frame *frame);
/* Makes deferred frames due whose time has come, until `count` are. If the next one's time has not
 * come, returns how long that will take. */
int64_t queue_advance(struct cache *cache, unsigned count);

/* These pieces of the block were written, or failed to be. */
void queue_note_written(struct cache *cache, const struct block *block, unsigned pieces);
/* Whether the disk has shown that it cannot keep up with the store. */
bool queue_is_behind(const struct cache *cache);
