#include "cache/disk/queue.h"

#define PATIENCE_US (3 * QUIET_US / 2)
#define PAUSE_IN_READS_US (QUIET_US / 5)
#define LONGEST_DEFERRAL_US (5 * QUIET_US)
enum { SLOW_BYTES_PER_US = 30 };

void queue_init(struct disk *disk) {
    TAILQ_INIT(&disk->due);
    TAILQ_INIT(&disk->deferred);
}

/* Making a file takes about as long as writing a piece. */
static uint64_t work_in(const struct block *block, unsigned pieces) {
    return most(pieces_bytes(block->map.length, pieces), PIECE_BYTES);
}

static void make_due(struct cache *cache, struct frame *frame) {
    struct disk *disk = &cache->disk;
    disk->due_count++;
    TAILQ_INSERT_TAIL(&disk->due, frame, write_link);
    if (!disk->backlog.exists) {
        disk->backlog = (struct backlog){.exists = true, .since_us = cache_now_us(cache)};
        pthread_cond_signal(&disk->work);
    }
    disk->backlog.queued += work_in(frame->block, frame->held & ~frame->block->map.pieces);
}

static void end_deferral(struct cache *cache, struct frame *frame) {
    TAILQ_REMOVE(&cache->disk.deferred, frame, write_link);
    frame->deferred = false;
    make_due(cache, frame);
}

/* Where room is short, the order of writing decides what the tier keeps, so no frame overtakes. */
static void keep_order(struct cache *cache, const struct frame *until) {
    struct disk *disk = &cache->disk;
    uint64_t most_queued = cache->memory.capacity + BUFFER_BYTES;
    if (policy_room(&disk->policy) >= 2 * most_queued)
        return;
    while (TAILQ_FIRST(&disk->deferred) != until)
        end_deferral(cache, TAILQ_FIRST(&disk->deferred));
}

void queue_if_ready(struct cache *cache, struct frame *frame) {
    struct disk *disk = &cache->disk;
    if (!frame->dirty || frame->queued || frame->block->requested)
        return;
    frame->queued = true;
    frame->deferred = frame->in_memory_tier;
    if (!frame->deferred) {
        keep_order(cache, NULL);
        make_due(cache, frame);
        return;
    }
    frame->deferred_us = cache_now_us(cache);
    if (TAILQ_EMPTY(&disk->deferred))
        pthread_cond_signal(&disk->work);
    TAILQ_INSERT_TAIL(&disk->deferred, frame, write_link);
}

void queue_withdraw(struct cache *cache, struct frame *frame) {
    struct disk *disk = &cache->disk;
    if (frame->deferred) {
        TAILQ_REMOVE(&disk->deferred, frame, write_link);
    } else if (frame->queued) {
        TAILQ_REMOVE(&disk->due, frame, write_link);
        disk->due_count--;
    }
    frame->queued = frame->deferred = frame->dirty = false;
}

void queue_hurry(struct cache *cache, struct frame *frame) {
    if (!frame->deferred)
        return;
    keep_order(cache, frame);
    end_deferral(cache, frame);
}

static int64_t time_left_us(const struct cache *cache, const struct frame *frame) {
    int64_t pause_us = cache->last_read_us + PAUSE_IN_READS_US;
    int64_t limit_us = frame->deferred_us + LONGEST_DEFERRAL_US;
    return cache->closing ? 0 : (pause_us < limit_us ? pause_us : limit_us) - cache_now_us(cache);
}

void queue_await_work(struct cache *cache, unsigned count) {
    struct disk *disk = &cache->disk;
    int64_t left_us = 0;
    while (disk->due_count < count && !TAILQ_EMPTY(&disk->deferred) &&
           (left_us = time_left_us(cache, TAILQ_FIRST(&disk->deferred))) <= 0)
        end_deferral(cache, TAILQ_FIRST(&disk->deferred));
    if (disk->due_count > 0)
        return;
    disk->backlog.exists = false;
    if (left_us > 0)
        lock_wait_us(&disk->work, &cache->lock, left_us);
    else
        lock_wait(&disk->work, &cache->lock);
}

void queue_note_written(struct cache *cache, const struct block *block, unsigned pieces) {
    struct backlog *backlog = &cache->disk.backlog;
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
    const struct backlog *backlog = &cache->disk.backlog;
    int64_t age_us = cache_now_us(cache) - backlog->since_us;
    return backlog->exists && age_us > PATIENCE_US &&
           (backlog->written < backlog->queued / 2 ||
            backlog->written < (uint64_t)age_us * SLOW_BYTES_PER_US);
}
