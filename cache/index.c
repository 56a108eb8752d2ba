#include "cache/index.h"

#include "base/mem.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

enum { DEAD_NAMES = 1 << 16, MAX_BUCKETS = 1 << 20 };

void index_init(struct index *index, size_t expected_blocks) {
    size_t buckets = least(expected_blocks / 2 + 1, MAX_BUCKETS);
    *index = (struct index){
        .bucket_count = buckets,
        .entries = xcalloc_resident(buckets, sizeof *index->entries),
        .blocks = xcalloc_resident(buckets, sizeof *index->blocks),
        .history = pass_history_new(),
        .dead_names = xcalloc_resident(DEAD_NAMES, sizeof *index->dead_names),
    };
}

void index_free(struct index *index) {
    for (size_t i = 0; i < index->bucket_count; i++) {
        for (struct block *block = LIST_FIRST(&index->blocks[i]), *next; block; block = next) {
            next = LIST_NEXT(block, bucket_link);
            free(block);
        }
        for (struct entry *entry = LIST_FIRST(&index->entries[i]), *next; entry; entry = next) {
            next = LIST_NEXT(entry, bucket_link);
            free(entry);
        }
    }
    free(index->entries);
    free(index->blocks);
    pass_history_free(index->history);
    free(index->dead_names);
}

uint64_t index_footprint(const struct index *index) {
    return index->entry_count * sizeof(struct entry) + index->block_count * sizeof(struct block);
}

uint64_t index_name(const struct cache *cache, const char *key) {
    return XXH3_64bits_withSeed(key, strlen(key), cache->store_hash);
}

struct block_id index_identify(const struct cache *cache, const struct object *object) {
    const char *etag = object->etag ? object->etag : "";
    /* The key is hashed again, so that two objects share an identity only if 128 bits collide. A
     * listing and a head may disagree on the time, so that stands in only for a missing ETag. */
    uint64_t facts[] = {
        XXH3_64bits_withSeed(object->key, strlen(object->key), ~cache->store_hash),
        XXH3_64bits(etag, strlen(etag)),
        object->size,
        *etag ? 0 : (uint64_t)object->mtime_ms,
    };
    return (struct block_id){index_name(cache, object->key), XXH3_64bits(facts, sizeof facts), 0};
}

struct entry *entry_next_version(struct cache *cache, uint64_t name, struct entry *entry) {
    entry = entry ? LIST_NEXT(entry, bucket_link)
                  : LIST_FIRST(&cache->index.entries[name % cache->index.bucket_count]);
    while (entry && entry->name != name)
        entry = LIST_NEXT(entry, bucket_link);
    return entry;
}

struct entry *entry_find(struct cache *cache, const struct block_id *id) {
    struct entry *entry = entry_next_version(cache, id->name, NULL);
    while (entry && entry->version != id->version)
        entry = entry_next_version(cache, id->name, entry);
    return entry;
}

struct entry *entry_get(struct cache *cache, const struct block_id *id) {
    struct entry *entry = entry_find(cache, id);
    if (entry)
        return entry;
    entry = xcalloc(1, sizeof *entry);
    entry->name = id->name;
    entry->version = id->version;
    entry->dead = index_is_dead(cache, id->name);
    LIST_INSERT_HEAD(&cache->index.entries[id->name % cache->index.bucket_count], entry,
                     bucket_link);
    cache->index.entry_count++;
    entry_check(cache, entry);
    return entry;
}

void entry_check(struct cache *cache, struct entry *entry) {
    if (entry->suspect)
        return;
    entry->suspect = true;
    entry->next_suspect = cache->index.suspect_entries;
    cache->index.suspect_entries = entry;
}

static struct block_list *block_bucket(struct cache *cache, const struct entry *entry,
                                       uint64_t number) {
    return &cache->index.blocks[(entry->version + number) % cache->index.bucket_count];
}

struct block *block_find(struct cache *cache, const struct entry *entry, uint64_t number) {
    struct block *block = LIST_FIRST(block_bucket(cache, entry, number));
    while (block && (block->entry != entry || block->number != number))
        block = LIST_NEXT(block, bucket_link);
    return block;
}

static uint64_t history_key(const struct block *block) {
    struct block_id id = block_identity(block);
    return block_id_hash(&id);
}

struct block *block_get(struct cache *cache, struct entry *entry, uint64_t number) {
    struct block *block = block_find(cache, entry, number);
    if (block)
        return block;
    block = xcalloc(1, sizeof *block);
    block->entry = entry;
    block->number = number;
    block->generation = ++cache->disk.last_generation;
    block->pass = pass_history_take(cache->index.history, history_key(block));
    LIST_INSERT_HEAD(block_bucket(cache, entry, number), block, bucket_link);
    LIST_INSERT_HEAD(&entry->blocks, block, entry_link);
    cache->index.block_count++;
    block_check(cache, block);
    return block;
}

void block_check(struct cache *cache, struct block *block) {
    unsigned lost = block->fresh & ~(block_held(block) | block->map.pieces | block->loading);
    if (lost && !block->writing) {
        cache->stats.prefetch_wasted_bytes += pieces_bytes(block->map.length, lost);
        block->fresh &= (uint16_t)~lost;
    }
    if (block->suspect)
        return;
    block->suspect = true;
    block->next_suspect = cache->index.suspect_blocks;
    cache->index.suspect_blocks = block;
}

static void free_block_if_empty(struct cache *cache, struct block *block) {
    block->suspect = false;
    if (block->frame || block->map.pieces || block->loading || block->writing)
        return;
    if (pass_started(&block->pass))
        pass_history_put(cache->index.history, history_key(block), &block->pass);
    LIST_REMOVE(block, bucket_link);
    LIST_REMOVE(block, entry_link);
    cache->index.block_count--;
    entry_check(cache, block->entry);
    free(block);
}

static void free_entry_if_empty(struct cache *cache, struct entry *entry) {
    entry->suspect = false;
    if (entry->usage || entry->footer || !LIST_EMPTY(&entry->blocks))
        return;
    LIST_REMOVE(entry, bucket_link);
    cache->index.entry_count--;
    free(entry);
}

void cache_lock(struct cache *cache) {
    lock_take(&cache->lock);
}

void cache_unlock(struct cache *cache) {
    struct index *index = &cache->index;
    for (struct block *block; (block = index->suspect_blocks);) {
        index->suspect_blocks = block->next_suspect;
        free_block_if_empty(cache, block);
    }
    for (struct entry *entry; (entry = index->suspect_entries);) {
        index->suspect_entries = entry->next_suspect;
        free_entry_if_empty(cache, entry);
    }
    lock_release(&cache->lock);
}

void index_set_dead(struct cache *cache, uint64_t name, bool dead) {
    if (dead || index_is_dead(cache, name))
        cache->index.dead_names[name % DEAD_NAMES] = dead ? name : 0;
}

bool index_is_dead(const struct cache *cache, uint64_t name) {
    return cache->index.dead_names[name % DEAD_NAMES] == name;
}
