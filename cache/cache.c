/* The cache's life, and the calls that concern a whole object or the whole cache. */
#include "base/mem.h"
#include "cache/fetch.h"
#include "cache/sequences.h"
#include "cache/state.h"
#include "cache/table_scans.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

/* Each block costs memory however small it is, so a tier holds at most this many more than would
 * fill it with whole ones. */
enum { SMALL_BLOCKS_ON_DISK = 1 << 16, SMALL_BLOCKS_IN_MEMORY = 1 << 14, BUFFER_BLOCKS = 1 << 11 };
enum { IO_THREADS = 4 };

static void free_cache(struct cache *cache) {
    pool_free(cache->offers);
    pool_free(cache->planner);
    pool_free(cache->io);
    sequences_free(cache->sequences);
    table_scans_free(cache->table_scans);
    partition_walk_free(&cache->partition_walk);
    index_free(&cache->index);
    piece_pool_free(cache->pieces);
    pthread_cond_destroy(&cache->activities.wake_decider);
    pthread_cond_destroy(&cache->changed);
    lock_destroy(&cache->lock);
    free((char *)cache->options.dir);
    free(cache);
}

int cache_open(struct cache **out, const struct cache_options *options, struct store *store,
               const struct cache_hints *hints, struct clock *clock, struct err *err) {
    struct cache *cache = xcalloc(1, sizeof *cache);
    cache->options = *options;
    cache->options.dir = xstrdup(options->dir);
    cache->hints = *hints;
    cache->store = store;
    cache->clock = clock;
    cache->store_hash = XXH3_64bits(store->identity, strlen(store->identity));
    cache->pieces = piece_pool_new();
    cache->io = pool_new("cache-io", IO_THREADS);
    cache->planner = pool_new("cache-planner", 1);
    cache->offers = pool_new("cache-offers", 1);
    cache->sequences = sequences_new();
    cache->table_scans = table_scans_new();
    lock_init(&cache->lock, LOCK_CACHE);
    pthread_cond_init(&cache->changed, NULL);

    size_t disk_blocks = options->disk_size / BLOCK_BYTES + SMALL_BLOCKS_ON_DISK;
    size_t memory_blocks = options->memory_size / BLOCK_BYTES + SMALL_BLOCKS_IN_MEMORY;
    index_init(&cache->index, disk_blocks + memory_blocks);
    activities_init(&cache->activities);
    policy_init(&cache->memory, options->policy, options->memory_size, memory_blocks);
    policy_init(&cache->buffer, CACHE_LRU, BUFFER_BYTES, BUFFER_BLOCKS);
    footers_init(cache);
    if (disk_open(cache, disk_blocks, err) < 0) {
        free_cache(cache);
        return -1;
    }
    cache->activities.decider = thread_start("cache-decider", activities_run_decider, cache);
    *out = cache;
    return 0;
}

static void end_requests(struct cache *cache) {
    cache_lock(cache);
    cache->closing = true;
    cache->bulk.activity = NULL;
    pthread_cond_signal(&cache->activities.wake_decider);
    struct activity *activity;
    TAILQ_FOREACH (activity, &cache->activities.held, link)
        fetch_cancel_all(activity);
    cache_unlock(cache);
    pool_drain(cache->planner);
    cache_lock(cache);
    while (!TAILQ_EMPTY(&cache->activities.held))
        lock_wait(&cache->changed, &cache->lock);
    cache_unlock(cache);
    pool_drain(cache->io);
    pthread_join(cache->activities.decider, NULL);
}

void cache_close(struct cache *cache) {
    if (!cache)
        return;
    pool_drain(cache->offers);
    end_requests(cache);
    cache_lock(cache);
    activities_free(cache);
    tiers_flush(cache);
    cache_unlock(cache);
    disk_close(cache);
    tiers_free(cache);
    footers_free(cache);
    free_cache(cache);
}

void cache_forget(struct cache *cache, const char *key) {
    uint64_t name = index_name(cache, key);
    cache_lock(cache);
    index_set_dead(cache, name, false);
    for (struct entry *entry = NULL; (entry = entry_next_version(cache, name, entry));) {
        activity_drop_idle(entry);
        entry->forgotten = true;
        entry->admission = NULL;
        tiers_drop(cache, entry);
        footer_drop(cache, entry);
    }
    cache_unlock(cache);
}

void cache_set_live(struct cache *cache, const char *key, bool live) {
    uint64_t name = index_name(cache, key);
    cache_lock(cache);
    index_set_dead(cache, name, !live);
    for (struct entry *entry = NULL; (entry = entry_next_version(cache, name, entry));)
        tiers_set_dead(cache, entry, !live);
    cache_unlock(cache);
}

static void explain_block(const struct block *block, struct cache_explanation *out) {
    const struct frame *frame = block->frame;
    unsigned in_memory = frame && frame->in_memory_tier ? frame->held : 0;
    /* What the writer is about to store counts, or the answer would depend on a race with it. */
    unsigned on_disk = block->map.pieces;
    if (queue_has(frame) || block->writing)
        on_disk |= block_held(block);
    for (unsigned i = 0; i < BLOCK_PIECES; i++) {
        unsigned bit = piece_bit(i);
        uint16_t gaps = block_held(block) & bit ? frame->pieces[i]->gaps : block->map.gaps[i];
        uint64_t bytes = piece_length(block->map.length, i) - pages_bytes(gaps);
        out->memory_bytes += in_memory & bit ? bytes : 0;
        out->disk_bytes += on_disk & bit ? bytes : 0;
        out->cached_bytes += (in_memory | on_disk) & bit ? bytes : 0;
    }
}

void cache_explain(struct cache *cache, const struct object *object,
                   struct cache_explanation *out) {
    *out = (struct cache_explanation){0};
    struct activity *activity = activity_lock(cache, object);
    activity_decide(activity);
    const struct entry *entry = activity->entry;
    const struct block *block;
    LIST_FOREACH (block, &entry->blocks, entry_link)
        explain_block(block, out);
    if (entry->admission) {
        out->decision = admission_decision(entry->admission);
        out->reason = entry->admission->reason;
    }
    activity_unlock(activity);
}

static void describe_tier(const struct policy *policy, struct cache_tier_stats *out) {
    out->capacity = policy->capacity;
    out->used = policy->used;
    out->protected_capacity = policy->protected_capacity;
    out->protected_used = policy->segment_used[SEGMENT_PROTECTED];
    out->probation_used = out->used - out->protected_used;
}

void cache_stats(struct cache *cache, struct cache_stats *out) {
    cache_lock(cache);
    *out = cache->stats;
    describe_tier(&cache->memory, &out->memory);
    describe_tier(&cache->disk.policy, &out->disk);
    out->footers = cache->footers.count;
    out->footer_bytes = cache->footers.used;
    cache_unlock(cache);
    out->memory.hit_bytes = cache->memory_hit_bytes;
    out->disk.hit_bytes = cache->disk_hit_bytes;
    out->miss_bytes = cache->miss_bytes;
}
