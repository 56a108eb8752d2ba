#include "cache/disk/recovery.h"

#include "base/mem.h"
#include "cache/disk/folder.h"
#include "cache/state.h"

#include <errno.h>
#include <stdlib.h>

enum { WAIT_STEPS = 10, WAIT_STEP_US = 50000, MAX_PROBES = 1 << 16 };

static struct block *indexed(struct cache *cache, const struct block_id *id) {
    const struct entry *entry = entry_find(cache, id);
    struct block *block = entry ? block_find(cache, entry, id->number) : NULL;
    return block && (block->disk_node.segment != SEGMENT_NONE || block->writing) ? block : NULL;
}

/* Indexes the block's file, or removes one that is damaged. Lets go of the lock meanwhile. */
static struct block *recover(struct cache *cache, const struct block_id *id) {
    struct block *block = indexed(cache, id);
    if (block)
        return block;
    struct block_map map;
    cache_unlock(cache);
    int error = block_file_inspect(cache->disk.folder, id, &map);
    cache_lock(cache);
    block = indexed(cache, id);
    if (block || error == ENOENT)
        return block;
    if (error) {
        cache->stats.corrupt_blocks += error == EBADMSG;
        disk_discard(cache, id);
        return NULL;
    }
    block = block_get(cache, entry_get(cache, id), id->number);
    disk_adopt(cache, block, &map);
    return block;
}

/* Until a file has been looked at, it counts as being of the largest size. */
static void count_down(struct cache *cache, size_t files_left) {
    cache->disk.unrecovered_bytes = files_left * (BLOCK_BYTES + 2 * (uint64_t)cache->disk.unit);
    disk_recount(cache);
}

static void restore_rank(struct cache *cache, struct block *block, uint64_t segment) {
    struct policy *policy = &cache->disk.policy;
    if (segment == SEGMENT_PROTECTED)
        policy_promote(policy, &block->disk_node);
    else if (segment == SEGMENT_DOOMED)
        policy_set_doomed(policy, &block->disk_node, true);
    else
        policy_touch(policy, &block->disk_node);
}

static void *run_recovery(void *argument) {
    struct cache *cache = argument;
    struct disk *disk = &cache->disk;
    size_t file_count;
    size_t rank_count;
    struct block_id *files = cache_folder_list(disk->folder, &file_count);
    struct block_rank *ranks = cache_order_load(disk->folder, 2 * file_count, &rank_count);

    cache_lock(cache);
    for (size_t i = 0; i < file_count && !disk->stopping; i++) {
        count_down(cache, file_count - i);
        recover(cache, &files[i]);
    }
    for (size_t i = 0; i < rank_count; i++) {
        struct block *block = indexed(cache, &ranks[i].id);
        if (block)
            restore_rank(cache, block, ranks[i].segment);
    }
    /* Cut short, it leaves the order as it found it. */
    bool cut_short = disk->stopping;
    if (!cut_short) {
        disk->recovering = false;
        count_down(cache, 0);
    }
    pthread_cond_broadcast(&cache->changed);
    cache_unlock(cache);

    if (cut_short && rank_count > 0)
        cache_order_save(disk->folder, ranks, rank_count);
    free(files);
    free(ranks);
    return NULL;
}

void recovery_start(struct cache *cache) {
    struct disk *disk = &cache->disk;
    disk->recovering = true;
    disk->unrecovered_bytes = disk->policy.capacity;
    disk->recoverer = thread_start("cache-recovery", run_recovery, cache);
    cache_lock(cache);
    for (int step = 0; step < WAIT_STEPS && disk->recovering; step++)
        lock_wait_us(&cache->changed, &cache->lock, WAIT_STEP_US);
    cache_unlock(cache);
}

void recovery_probe(struct activity *activity) {
    struct cache *cache = activity->cache;
    uint64_t blocks = least(units_in(activity->object.size, BLOCK_BYTES), MAX_PROBES);
    struct block_id id = {activity->entry->name, activity->entry->version, 0};
    for (; id.number < blocks && cache->disk.recovering; id.number++)
        recover(cache, &id);
    activity->entry->probed = true;
}

void recovery_finish(struct cache *cache) {
    struct disk *disk = &cache->disk;
    pthread_join(disk->recoverer, NULL);
    if (disk->recovering || disk->policy.count == 0)
        return;
    struct block_rank *ranks = xcalloc(disk->policy.count, sizeof *ranks);
    size_t count = 0;
    for (struct policy_node *node = NULL; (node = policy_next(&disk->policy, node));)
        ranks[count++] = (struct block_rank){
            block_identity(CONTAINER_OF(node, struct block, disk_node)), node->segment};
    cache_order_save(disk->folder, ranks, count);
    free(ranks);
}
