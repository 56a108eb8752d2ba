#include "cache/activity.h"

#include "base/mem.h"
#include "base/text.h"
#include "cache/disk/recovery.h"
#include "cache/fetch.h"
#include "cache/state.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

enum { MAX_IDLE_ACTIVITIES = 2048 };
#define LONGEST_DEFERRAL_US (10 * QUIET_US)
#define GUESS_AGAIN_US (10 * QUIET_US)
#define FORGET_QUERY_US (30 * QUIET_US)

void activities_init(struct activities *activities) {
    TAILQ_INIT(&activities->idle);
    TAILQ_INIT(&activities->held);
    pthread_cond_init(&activities->wake_decider, NULL);
}

static struct dataset *dataset_join(struct cache *cache, const char *key, size_t prefix_length) {
    uint64_t hash = XXH3_64bits(key, prefix_length);
    struct dataset_bucket *bucket = &cache->activities.datasets[hash % DATASET_BUCKETS];
    struct dataset *dataset = LIST_FIRST(bucket);
    while (dataset && (dataset->hash != hash || dataset->prefix_length != prefix_length))
        dataset = LIST_NEXT(dataset, bucket_link);
    if (!dataset) {
        dataset = xcalloc(1, sizeof *dataset);
        dataset->hash = hash;
        dataset->prefix_length = prefix_length;
        LIST_INSERT_HEAD(bucket, dataset, bucket_link);
    }
    dataset->activities++;
    return dataset;
}

static void dataset_leave(struct dataset *dataset) {
    if (!dataset || --dataset->activities > 0)
        return;
    LIST_REMOVE(dataset, bucket_link);
    column_scan_free(&dataset->columns);
    free(dataset->partition_bits);
    free(dataset);
}

bool key_is_hidden(const char *key, size_t root_length) {
    for (const char *name = key + root_length, *end; (end = strchr(name, '/')); name = end + 1) {
        bool is_partition = memchr(name, '=', (size_t)(end - name)) != NULL;
        if ((*name == '_' && !is_partition) || *name == '.')
            return true;
    }
    return false;
}

/* The key's folder, less any folders of the form name=value: those are parts of one dataset. */
static size_t dataset_length(const char *key) {
    size_t length = key_folder_length(key);
    while (length > 0) {
        const char *slash = memrchr(key, '/', length - 1);
        size_t start = slash ? (size_t)(slash - key) + 1 : 0;
        if (!memchr(key + start, '=', length - start))
            break;
        length = start;
    }
    return length;
}

static void place_in_dataset(struct activity *activity, const struct cache_hint *hint) {
    const char *key = activity->object.key;
    size_t folder = key_folder_length(key);
    size_t root = hint->in_table ? least(hint->table_length, folder) : dataset_length(key);
    bool is_metadata = hint->in_log || key_is_hidden(key, root);
    struct dataset *before = activity->dataset;
    activity->dataset = dataset_join(activity->cache, key, is_metadata ? folder : root);
    dataset_leave(before);
    activity->in_table = hint->in_table;
    activity->partition = is_metadata ? 0 : XXH3_64bits(key, folder) | 1;
    if (hint->in_table && !is_metadata)
        activity->dataset->partitions = hint->partition_count;
}

static void activity_free(struct activity *activity) {
    struct cache *cache = activity->cache;
    activity_decide(activity);
    TAILQ_REMOVE(&cache->activities.idle, activity, link);
    cache->activities.idle_count--;
    if (cache->bulk.activity == activity)
        cache->bulk.activity = NULL;
    activity->entry->activity = NULL;
    entry_note_loss(cache, activity->entry);
    dataset_leave(activity->dataset);
    object_free(&activity->object);
    free(activity);
}

void activity_drop_idle(struct entry *entry) {
    if (entry->activity && entry->activity->holds == 0)
        activity_free(entry->activity);
}

void activities_free(struct cache *cache) {
    for (struct activity *activity = TAILQ_FIRST(&cache->activities.idle), *next; activity;
         activity = next) {
        next = TAILQ_NEXT(activity, link);
        activity_free(activity);
    }
}

struct activity *activity_lock(struct cache *cache, const struct object *object) {
    struct block_id id = index_identify(cache, object);
    struct cache_hint hint = {0};
    cache->hints.describe(cache->hints.context, object->key, &hint);

    cache_lock(cache);
    struct entry *entry = entry_get(cache, &id);
    struct activity *activity = entry->activity;
    if (!activity) {
        activity = entry->activity = xcalloc(1, sizeof *activity);
        activity->cache = cache;
        activity->entry = entry;
        activity->object = object_copy(object);
        TAILQ_INSERT_TAIL(&cache->activities.idle, activity, link);
        cache->activities.idle_count++;
    }
    activity_hold(activity);
    place_in_dataset(activity, &hint);
    if (activity->reads == 0)
        activity->streams.usual_length = activity->dataset->usual_run;
    if (cache->disk.recovering && !entry->probed)
        recovery_probe(activity);
    return activity;
}

struct activity *activity_hold(struct activity *activity) {
    struct cache *cache = activity->cache;
    if (activity->holds++ == 0) {
        TAILQ_REMOVE(&cache->activities.idle, activity, link);
        cache->activities.idle_count--;
        TAILQ_INSERT_TAIL(&cache->activities.held, activity, link);
    }
    return activity;
}

void activity_release(struct activity *activity) {
    struct cache *cache = activity->cache;
    if (--activity->holds > 0)
        return;
    TAILQ_REMOVE(&cache->activities.held, activity, link);
    TAILQ_INSERT_TAIL(&cache->activities.idle, activity, link);
    if (++cache->activities.idle_count > MAX_IDLE_ACTIVITIES)
        activity_free(TAILQ_FIRST(&cache->activities.idle));
    if (cache->closing)
        pthread_cond_broadcast(&cache->changed);
}

void activity_unlock(struct activity *activity) {
    struct cache *cache = activity->cache;
    activity_release(activity);
    cache_unlock(cache);
}

/* What the last query did says nothing about the next. Its columns are kept longer, since a slow
 * engine pauses between row groups. */
static void dataset_note_read(struct dataset *dataset, int64_t now_us) {
    int64_t idle_us = now_us - dataset->last_read_us;
    dataset->last_read_us = now_us;
    if (idle_us > QUIET_US + QUIET_US / 2) {
        free(dataset->partition_bits);
        dataset->partition_bits = NULL;
        dataset->partitions_read = 0;
        dataset->columns.paused = true;
    }
    if (idle_us > FORGET_QUERY_US) {
        column_scan_free(&dataset->columns);
        dataset->files_scanned = dataset->files_predicted = dataset->predicted_scanned = 0;
        dataset->first_partition = 0;
        dataset->crossed_partitions = false;
    }
}

void activity_note_read(struct activity *activity) {
    struct cache *cache = activity->cache;
    int64_t now_us = cache_now_us(cache);
    if (now_us - activity->last_read_us > FORGET_QUERY_US) {
        activity->scatter = (struct scatter){0};
        activity->chunks.scanned = false;
    }
    cache->activities.last_read_us = activity->last_read_us = now_us;
    activity->reads++;
    activity->next_guess_us = 0;
    activity->decided = false;
    activity->entry->silent_opens = 0;
    dataset_note_read(activity->dataset, now_us);
}

void activity_note_data(struct activity *activity) {
    struct dataset *dataset = activity->dataset;
    if (!activity->partition)
        return;
    if (!dataset->first_partition)
        dataset->first_partition = activity->partition;
    dataset->crossed_partitions |= dataset->first_partition != activity->partition;
    if (dataset->partitions < 2)
        return;
    if (!dataset->partition_bits)
        dataset->partition_bits = xcalloc(PARTITION_BITS / 8, 1);
    unsigned bit = (activity->partition >> 1) % PARTITION_BITS;
    dataset->partitions_read += !(dataset->partition_bits[bit / 8] & 1U << bit % 8);
    dataset->partition_bits[bit / 8] |= 1U << bit % 8;
}

bool activity_is_worth_a_guess(const struct activity *activity) {
    uint64_t size = activity->object.size;
    return size > 0 && !activity->entry->dead &&
           cache_now_us(activity->cache) >= activity->next_guess_us &&
           !piece_is_at_hand(activity, (size - 1) / PIECE_BYTES);
}

void activity_note_guess(struct activity *activity) {
    activity->next_guess_us = cache_now_us(activity->cache) + GUESS_AGAIN_US;
}

struct block *activity_block(struct activity *activity, uint64_t number) {
    struct block *block = block_get(activity->cache, activity->entry, number);
    if (!block->map.pieces && !block->writing)
        block->map.length =
            (uint32_t)least(BLOCK_BYTES, activity->object.size - number * BLOCK_BYTES);
    return block;
}

void activity_add_facts(const struct activity *activity, struct admission_facts *facts) {
    if (!activity)
        return;
    facts->in_table = activity->in_table;
    facts->over = activity->decided;
    if (activity->partition) {
        facts->partitions = (unsigned)least(activity->dataset->partitions, PARTITION_BITS);
        facts->partitions_read = activity->dataset->partitions_read;
    }
    const struct footer *footer = activity->entry->footer;
    facts->columns_unknown = activity->footer_state == FOOTER_LOADING;
    /* A checkpoint is read whole by every query, so that is no sweep. */
    if (footer && activity->partition) {
        facts->columns = footer->layout->columns;
        facts->columns_read = activity->copied ? facts->columns : footer->marks.columns_read;
        /* What the query read of the files before is the best guess at the rest of this one. */
        if (facts->hurried && columns_in_use(&activity->dataset->columns) == facts->columns)
            facts->columns_read = facts->columns;
    }
}

void activity_defer_admission(struct activity *activity) {
    struct cache *cache = activity->cache;
    if (activity->undecided)
        return;
    if (LIST_EMPTY(&cache->activities.undecided))
        pthread_cond_signal(&cache->activities.wake_decider);
    activity->undecided = true;
    LIST_INSERT_HEAD(&cache->activities.undecided, activity, undecided_link);
}

void activity_decide(struct activity *activity) {
    struct cache *cache = activity->cache;
    if (!activity->undecided)
        return;
    activity->undecided = false;
    activity->decided = true;
    LIST_REMOVE(activity, undecided_link);
    struct block *block;
    LIST_FOREACH (block, &activity->entry->blocks, entry_link)
        tiers_admit(cache, block);
    buffer_trim(cache);
}

static void decide_quiet(struct cache *cache) {
    int64_t now_us = cache_now_us(cache);
    for (struct activity *activity = LIST_FIRST(&cache->activities.undecided), *next; activity;
         activity = next) {
        next = LIST_NEXT(activity, undecided_link);
        if (now_us - activity->dataset->last_read_us > QUIET_US ||
            now_us - activity->last_read_us > LONGEST_DEFERRAL_US)
            activity_decide(activity);
    }
}

void *activities_run_decider(void *argument) {
    struct cache *cache = argument;
    cache_lock(cache);
    while (!cache->closing) {
        if (LIST_EMPTY(&cache->activities.undecided))
            lock_wait(&cache->activities.wake_decider, &cache->lock);
        else
            lock_wait_us(&cache->activities.wake_decider, &cache->lock, QUIET_US / 5);
        decide_quiet(cache);
    }
    cache_unlock(cache);
    return NULL;
}
