#include "cache/disk/queue.h"

#include "base/check.h"
#include "cache/state.h"

#define PATIENCE_US (3 * QUIET_US / 2)
#define PAUSE_IN_READS_US (QUIET_US / 5)
#define LONGEST_DEFERRAL_US (5 * QUIET_US)
enum { SLOW_BYTES_PER_US = 30 };

void queue_init(struct write_queue *queue) {
    TAILQ_INIT(&queue->due);
    TAILQ_INIT(&queue->deferred);
}

/* Making a file takes about as long as writing a piece. */
static uint64_t work_in(const struct block *block, unsigned pieces) {
    return most(pieces_bytes(block->map.length, pieces), PIECE_BYTES);
}

void queue_move(struct cache *cache, struct frame *frame, enum write_state to) {
    struct write_queue *queue = &cache->queue;
    enum write_state from = frame->write.state;
    INVARIANT(to == WRITE_NONE || (to == WRITE_WANTED && from <= WRITE_WANTED) ||
              (from >= WRITE_WANTED && to > from));
    if (queue_has(frame))
        TAILQ_REMOVE(from == WRITE_DUE ? &queue->due : &queue->deferred, frame, write.link);
    queue->due_count -= from == WRITE_DUE;
    frame->write.state = to;
    if (to == WRITE_DEFERRED) {
        frame->write.deferred_us = cache_now_us(cache);
        if (TAILQ_EMPTY(&queue->deferred))
            pthread_cond_signal(&cache->disk.work);
        TAILQ_INSERT_TAIL(&queue->deferred, frame, write.link);
    } else if (to == WRITE_DUE) {
        queue->due_count++;
        TAILQ_INSERT_TAIL(&queue->due, frame, write.link);
        if (!queue->backlog.exists) {
            queue->backlog = (struct backlog){.exists = true, .since_us = cache_now_us(cache)};
            pthread_cond_signal(&cache->disk.work);
        }
        queue->backlog.queued += work_in(frame->block, block_unsaved(frame->block));
    }
}

bool queue_has(const struct frame *frame) {
    return frame && frame->write.state >= WRITE_DEFERRED;
}

/* On a disk that is nearly full, the order of writing decides what the tier keeps. There, the
 * frames that were deferred before this one become due first. */
static void make_due(struct cache *cache, struct frame *frame) {
    uint64_t most_queued = cache->memory.capacity + BUFFER_BYTES;
    if (policy_room(&cache->disk.policy) < 2 * most_queued)
        for (struct frame *first; (first = TAILQ_FIRST(&cache->queue.deferred)) && first != frame;)
            queue_move(cache, first, WRITE_DUE);
    queue_move(cache, frame, WRITE_DUE);
}

void queue_if_ready(struct cache *cache, struct frame *frame) {
    if (frame->write.state != WRITE_WANTED || frame->block->requested)
        return;
    if (frame->in_memory_tier)
        queue_move(cache, frame, WRITE_DEFERRED);
    else
        make_due(cache, frame);
}

void queue_hurry(struct cache *cache, struct frame *frame) {
    if (frame->write.state == WRITE_DEFERRED)
        make_due(cache, frame);
}

static int64_t time_left_us(const struct cache *cache, const struct frame *frame) {
    int64_t pause_us = cache->activities.last_read_us + PAUSE_IN_READS_US;
    int64_t limit_us = frame->write.deferred_us + LONGEST_DEFERRAL_US;
    return cache->closing ? 0 : (pause_us < limit_us ? pause_us : limit_us) - cache_now_us(cache);
}

int64_t queue_advance(struct cache *cache, unsigned count) {
    struct write_queue *queue = &cache->queue;
    int64_t left_us = 0;
    while (queue->due_count < count && !TAILQ_EMPTY(&queue->deferred) &&
           (left_us = time_left_us(cache, TAILQ_FIRST(&queue->deferred))) <= 0)
        queue_move(cache, TAILQ_FIRST(&queue->deferred), WRITE_DUE);
    return left_us;
}

void queue_note_written(struct cache *cache, const struct block *block, unsigned pieces) {
    struct backlog *backlog = &cache->queue.backlog;
    int64_t age_us = cache_now_us(cache) - backlog->since_us;
    backlog->written += work_in(block, pieces);
    if (age_us < 2 * QUIET_US)
        return;
    backlog->since_us += age_us / 2;
    backlog->queued /= 2;
    backlog->written /= 2;
}

/* A healthy disk falls behind for moments, or by a little when the processor is busy. Read-ahead
 * had better wait for that than leave holes in the cache. */
bool queue_is_behind(const struct cache *cache) {
    const struct backlog *backlog = &cache->queue.backlog;
    int64_t age_us = cache_now_us(cache) - backlog->since_us;
    return backlog->exists && age_us > PATIENCE_US &&
           (backlog->written < backlog->queued / 2 ||
            backlog->written < (uint64_t)age_us * SLOW_BYTES_PER_US);
}
