#include "cache/usage.h"

#include "base/mem.h"
#include "base/text.h"
#include "cache/disk/recovery.h"
#include "cache/index.h"
#include "cache/tiers.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

enum { MAX_IDLE_USAGES = 2048 };
#define LONGEST_DEFERRAL_US (10 * QUIET_US)
#define FORGET_QUERY_US (30 * QUIET_US)

void usages_init(struct usages *usages) {
    TAILQ_INIT(&usages->idle);
    TAILQ_INIT(&usages->held);
}

static struct area *area_join(struct cache *cache, const char *key, size_t prefix_length) {
    uint64_t hash = XXH3_64bits(key, prefix_length);
    struct area_bucket *bucket = &cache->usages.areas[hash % AREA_BUCKETS];
    struct area *area = LIST_FIRST(bucket);
    while (area && (area->hash != hash || area->prefix_length != prefix_length))
        area = LIST_NEXT(area, bucket_link);
    if (!area) {
        area = xcalloc(1, sizeof *area);
        area->hash = hash;
        area->prefix_length = prefix_length;
        LIST_INSERT_HEAD(bucket, area, bucket_link);
    }
    area->usages++;
    return area;
}

static void area_leave(struct area *area) {
    if (!area || --area->usages > 0)
        return;
    LIST_REMOVE(area, bucket_link);
    column_scan_free(&area->columns);
    free(area->partition_bits);
    free(area);
}

bool key_is_hidden(const char *key, size_t root_length) {
    for (const char *name = key + root_length, *end; (end = strchr(name, '/')); name = end + 1) {
        bool is_partition = memchr(name, '=', (size_t)(end - name)) != NULL;
        if ((*name == '_' && !is_partition) || *name == '.' || text_starts_with(name, "metadata/"))
            return true;
    }
    return false;
}

/* The key's folder, less any folders of the form name=value: those are parts of one data set. */
static size_t data_set_length(const char *key) {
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

static void place_in_area(struct cache *cache, struct usage *usage, const struct cache_hint *hint) {
    const char *key = usage->object.key;
    size_t folder = key_folder_length(key);
    size_t root = hint->in_table ? least(hint->table_length, folder) : data_set_length(key);
    bool is_metadata = key_is_hidden(key, root);
    struct area *before = usage->area;
    usage->area = area_join(cache, key, is_metadata ? folder : root);
    area_leave(before);
    usage->in_table = hint->in_table;
    usage->partition = is_metadata ? 0 : XXH3_64bits(key, folder) | 1;
    if (hint->in_table && !is_metadata)
        usage->area->partitions = hint->partition_count;
}

static void usage_free(struct cache *cache, struct usage *usage) {
    usage_decide(cache, usage);
    TAILQ_REMOVE(&cache->usages.idle, usage, link);
    cache->usages.idle_count--;
    if (cache->bulk.usage == usage)
        cache->bulk.usage = NULL;
    usage->entry->usage = NULL;
    entry_check(cache, usage->entry);
    area_leave(usage->area);
    object_free(&usage->object);
    free(usage);
}

void usage_drop_idle(struct cache *cache, struct entry *entry) {
    if (entry->usage && entry->usage->holds == 0)
        usage_free(cache, entry->usage);
}

void usages_free(struct cache *cache) {
    for (struct usage *usage = TAILQ_FIRST(&cache->usages.idle), *next; usage; usage = next) {
        next = TAILQ_NEXT(usage, link);
        usage_free(cache, usage);
    }
}

struct usage *usage_acquire(struct cache *cache, const struct object *object) {
    struct block_id id = index_identify(cache, object);
    struct cache_hint hint = {0};
    if (cache->hints.describe)
        cache->hints.describe(cache->hints.context, object->key, &hint);

    cache_lock(cache);
    struct entry *entry = entry_get(cache, &id);
    struct usage *usage = entry->usage;
    if (!usage) {
        usage = entry->usage = xcalloc(1, sizeof *usage);
        usage->entry = entry;
        usage->object = object_copy(object);
        TAILQ_INSERT_TAIL(&cache->usages.idle, usage, link);
        cache->usages.idle_count++;
    }
    usage_hold(cache, usage);
    place_in_area(cache, usage, &hint);
    if (usage->reads == 0)
        usage->streams.usual_length = usage->area->usual_run;
    bool probe = cache->disk.recovering && !entry->probed;
    cache_unlock(cache);

    if (probe)
        recovery_probe(cache, usage);
    return usage;
}

struct usage *usage_hold(struct cache *cache, struct usage *usage) {
    if (usage->holds++ == 0) {
        TAILQ_REMOVE(&cache->usages.idle, usage, link);
        cache->usages.idle_count--;
        TAILQ_INSERT_TAIL(&cache->usages.held, usage, link);
    }
    return usage;
}

void usage_release(struct cache *cache, struct usage *usage) {
    if (--usage->holds > 0)
        return;
    TAILQ_REMOVE(&cache->usages.held, usage, link);
    TAILQ_INSERT_TAIL(&cache->usages.idle, usage, link);
    if (++cache->usages.idle_count > MAX_IDLE_USAGES)
        usage_free(cache, TAILQ_FIRST(&cache->usages.idle));
    if (cache->closing)
        pthread_cond_broadcast(&cache->changed);
}

/* What the last query did says nothing about the next. Its columns are kept longer, since a slow
 * engine pauses between row groups. */
static void area_note_read(struct area *area, int64_t now_us) {
    int64_t idle_us = now_us - area->last_read_us;
    area->last_read_us = now_us;
    if (idle_us > QUIET_US + QUIET_US / 2) {
        free(area->partition_bits);
        area->partition_bits = NULL;
        area->partitions_read = 0;
    }
    if (idle_us > FORGET_QUERY_US) {
        column_scan_free(&area->columns);
        area->files_scanned = area->files_foreseen = area->foreseen_scanned = 0;
        area->first_partition = 0;
        area->crossed_partitions = false;
    }
}

void usage_note_read(struct cache *cache, struct usage *usage) {
    int64_t now_us = cache_now_us(cache);
    if (now_us - usage->last_read_us > FORGET_QUERY_US) {
        usage->scatter = (struct scatter){0};
        usage->scanned = false;
    }
    cache->last_read_us = usage->last_read_us = now_us;
    usage->reads++;
    usage->decided = false;
    usage->entry->silent_opens = 0;
    area_note_read(usage->area, now_us);
}

void usage_note_data(struct usage *usage) {
    struct area *area = usage->area;
    if (!usage->partition)
        return;
    if (!area->first_partition)
        area->first_partition = usage->partition;
    area->crossed_partitions |= area->first_partition != usage->partition;
    if (area->partitions < 2)
        return;
    if (!area->partition_bits)
        area->partition_bits = xcalloc(PARTITION_BITS / 8, 1);
    unsigned bit = (usage->partition >> 1) % PARTITION_BITS;
    area->partitions_read += !(area->partition_bits[bit / 8] & 1U << bit % 8);
    area->partition_bits[bit / 8] |= 1U << bit % 8;
}

struct block *usage_block(struct cache *cache, struct usage *usage, uint64_t number) {
    struct block *block = block_get(cache, usage->entry, number);
    if (!block->map.pieces && !block->writing)
        block->map.length = (uint32_t)least(BLOCK_BYTES, usage->object.size - number * BLOCK_BYTES);
    return block;
}

void usage_add_facts(const struct usage *usage, struct admission_facts *facts) {
    if (!usage)
        return;
    facts->in_table = usage->in_table;
    facts->over = usage->decided;
    if (usage->partition) {
        facts->partitions = (unsigned)least(usage->area->partitions, PARTITION_BITS);
        facts->partitions_read = usage->area->partitions_read;
    }
    const struct footer *footer = usage->entry->footer;
    facts->columns_unknown = usage->footer_state == FOOTER_LOADING;
    /* A checkpoint is read whole by every query, so that is no sweep. */
    if (footer && usage->partition) {
        facts->columns = footer->layout->columns;
        facts->columns_read = usage->copied ? facts->columns : footer->marks.columns_read;
        /* What the query read of the files before is the best guess at the rest of this one. */
        if (facts->hurried && columns_in_use(&usage->area->columns) == facts->columns)
            facts->columns_read = facts->columns;
    }
}

void usage_defer_admission(struct cache *cache, struct usage *usage) {
    if (usage->undecided)
        return;
    if (LIST_EMPTY(&cache->usages.undecided))
        pthread_cond_signal(&cache->undecided);
    usage->undecided = true;
    LIST_INSERT_HEAD(&cache->usages.undecided, usage, undecided_link);
}

void usage_decide(struct cache *cache, struct usage *usage) {
    if (!usage->undecided)
        return;
    usage->undecided = false;
    usage->decided = true;
    LIST_REMOVE(usage, undecided_link);
    struct block *block;
    LIST_FOREACH (block, &usage->entry->blocks, entry_link)
        tiers_admit(cache, block);
    buffer_trim(cache);
}

static void decide_quiet(struct cache *cache) {
    int64_t now_us = cache_now_us(cache);
    for (struct usage *usage = LIST_FIRST(&cache->usages.undecided), *next; usage; usage = next) {
        next = LIST_NEXT(usage, undecided_link);
        if (now_us - usage->area->last_read_us > QUIET_US ||
            now_us - usage->last_read_us > LONGEST_DEFERRAL_US)
            usage_decide(cache, usage);
    }
}

void *usages_run_decider(void *argument) {
    struct cache *cache = argument;
    cache_lock(cache);
    while (!cache->closing) {
        if (LIST_EMPTY(&cache->usages.undecided))
            lock_wait(&cache->undecided, &cache->lock);
        else
            lock_wait_us(&cache->undecided, &cache->lock, QUIET_US / 5);
        decide_quiet(cache);
    }
    cache_unlock(cache);
    return NULL;
}
