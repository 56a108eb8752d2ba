/* Opens and reads, as the mount sees them, and what each says about how hot a block is. */
#include "base/mem.h"
#include "base/text.h"
#include "cache/fetch.h"
#include "cache/sequences.h"
#include "cache/state.h"

#include <stdlib.h>
#include <unistd.h>

/* One silent open may be a look at the attributes, or an engine's next range that the kernel has
 * read ahead. Two in a row are a file that is being read from the page cache. */
enum { SILENT_OPENS_PER_ACCESS = 2, INLINE_PARTS = 18 };

#define BULK_FILE_BYTES (256 * MIB)
/* From this size on, a trip to the daemon for each read costs less than the page cache. With
 * reads of 8 KiB, a scan that goes past the page cache takes 40% longer. */
#define BULK_READ_BYTES (48 * KIB)

struct cache_file {
    struct activity *activity;
    uint64_t reads_at_open;
    bool skips_kernel, cold;
};

/* Blocks of the versions that this one replaced can still be read by whoever has them open. */
static void doom_other_versions(struct cache *cache, struct entry *current) {
    for (struct entry *entry = NULL; (entry = entry_next_version(cache, current->name, entry));)
        tiers_set_dead(cache, entry, entry != current || index_is_dead(cache, entry->name));
}

static bool disk_can_hold(const struct activity *activity) {
    struct cache *cache = activity->cache;
    uint64_t bytes = policy_room(&cache->disk.policy);
    const struct block *block;
    LIST_FOREACH (block, &activity->entry->blocks, entry_link)
        bytes += block->disk_node.weight;
    return cache->options.populate != POPULATE_NEVER && activity->object.size <= bytes;
}

/* A second scan promises more, and the kernel serves those in half the time. */
static bool has_earned_pages(const struct activity *activity) {
    uint64_t size = activity->object.size;
    return activity->bytes_read >= size &&
           size <= (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)getpagesize() / 4;
}

/* Small or scattered reads, and engines, do best with the kernel's read-ahead and its pages. */
static bool is_bulk_scan(const struct activity *activity) {
    return activity->object.size >= BULK_FILE_BYTES && !activity->in_page_cache &&
           2 * activity->bulk_reads >= activity->reads && !key_is_parquet(activity->object.key) &&
           !activity->entry->footer && !has_earned_pages(activity) && disk_can_hold(activity);
}

static bool is_cold(const struct activity *activity) {
    const struct block *block;
    LIST_FOREACH (block, &activity->entry->blocks, entry_link) {
        if (block->map.pieces || block_held(block))
            return false;
    }
    return activity->object.size > 0 && !activity->entry->footer;
}

struct cache_file *cache_file_open(struct cache *cache, const struct object *object) {
    struct cache_file *file = xmalloc(sizeof *file);
    struct activity *activity = activity_lock(cache, object);
    *file =
        (struct cache_file){activity, activity->reads, is_bulk_scan(activity), is_cold(activity)};
    activity->opens++;
    activity->entry->forgotten = false;
    doom_other_versions(cache, activity->entry);
    cache_unlock(cache);
    return file;
}

bool cache_file_skips_kernel(const struct cache_file *file) {
    return file->skips_kernel;
}

bool cache_file_is_cold(const struct cache_file *file) {
    return file->cold;
}

/* The kernel has what was read before, so the open's reads were probably of that. */
static void note_silent_open(struct cache *cache, struct entry *entry) {
    footer_touch(cache, entry);
    if (++entry->silent_opens < SILENT_OPENS_PER_ACCESS)
        return;
    entry->silent_opens = 0;
    struct block *block;
    LIST_FOREACH (block, &entry->blocks, entry_link) {
        if (coverage_started(&block->coverage)) {
            tiers_access(cache, block);
            tiers_admit(cache, block);
        }
    }
    buffer_trim(cache);
}

void cache_file_close(struct cache_file *file) {
    struct cache *cache = file->activity->cache;
    struct activity *activity = file->activity;
    cache_lock(cache);
    activity->opens--;
    if (activity->reads == file->reads_at_open)
        note_silent_open(cache, activity->entry);
    else if (activity->opens == 0)
        ahead_note_close(activity);
    activity_unlock(activity);
    free(file);
}

static void record_access(struct cache *cache, struct block *block, struct span read) {
    block->merit.written = false;
    if (coverage_record(&block->coverage, span_in_block(read, block->number), block->map.length)) {
        block->downloaded &= block->unread | block->requested | block->preloaded;
        block->from_disk &= block->preloaded;
        tiers_access(cache, block);
    } else {
        tiers_touch(cache, block);
    }
    unsigned used = block->unread & pieces_touched(read, block->number);
    cache->stats.prefetch_used_bytes += block_asked_bytes(block, used);
    block->unread &= (uint16_t)~used;
    block->preloaded &= (uint16_t)~pieces_touched(read, block->number);
}

/* Fills `parts`, and returns where they came from. */
static struct cache_origin lay_out(const struct read *read, struct iovec *parts) {
    uint64_t bytes[FROM_STORE + 1] = {0};
    for (uint64_t i = 0; i < read->count; i++) {
        const struct slot *slot = &read->slots[i];
        uint64_t base = (read->first + i) * PIECE_BYTES;
        parts[i].iov_base = slot->piece->bytes + excess(read->span.start, base);
        parts[i].iov_len = span_overlap(read->span, (struct span){base, base + PIECE_BYTES});
        bytes[slot->source] += parts[i].iov_len;
    }
    return (struct cache_origin){bytes[FROM_MEMORY], bytes[FROM_DISK], bytes[FROM_STORE]};
}

static void answer(struct read *read) {
    struct cache *cache = read->activity->cache;
    struct cache_origin origin = {0};
    struct iovec inline_parts[INLINE_PARTS];
    struct iovec *parts =
        read->count <= INLINE_PARTS ? inline_parts : xcalloc(read->count, sizeof *parts);
    if (!read->err) {
        origin = lay_out(read, parts);
        /* Before the reply, so that whoever gets it finds it counted. */
        cache->memory_hit_bytes += origin.memory;
        cache->disk_hit_bytes += origin.disk;
        cache->miss_bytes += origin.store;
    }
    read->reply(read->context, parts, read->err ? 0 : (int)read->count, &origin, read->err);
    if (parts != inline_parts)
        free(parts);

    cache_lock(cache);
    if (!read->err)
        footer_recognise(read);
    read_free(read);
    cache_unlock(cache);
}

void cache_read(struct cache_file *file, uint64_t offset, size_t length, cache_read_fn done,
                void *context) {
    struct cache *cache = file->activity->cache;
    struct activity *activity = file->activity;
    struct span span = {offset, offset + least(length, excess(activity->object.size, offset))};
    if (span.start == span.end) {
        done(context, &(struct iovec){0}, 0, &(struct cache_origin){0}, NULL);
        return;
    }
    uint64_t end_block = units_in(span.end, BLOCK_BYTES);

    cache_lock(cache);
    struct read *read = read_new(activity, span, answer);
    read->reply = done;
    read->context = context;
    activity_note_read(activity);
    activity->bytes_read += span.end - span.start;
    activity->in_page_cache |= !file->skips_kernel;
    for (uint64_t number = offset / BLOCK_BYTES; number < end_block; number++)
        record_access(cache, activity_block(activity, number), span);
    read_gather(read);
    struct stream *stream = ahead_observe(read);
    activity->bulk_reads += stream->reads > 1 && stream->bytes / stream->reads >= BULK_READ_BYTES;
    for (uint64_t number = offset / BLOCK_BYTES; number < end_block; number++)
        tiers_admit(cache, activity_block(activity, number));
    buffer_trim(cache);
    ahead_fetch(read, stream);
    cache_unlock(cache);
    read_run(read);
}

void cache_file_expect(struct cache_file *file, uint64_t offset, uint64_t length) {
    cache_lock(file->activity->cache);
    fetch_span(file->activity, (struct span){offset, offset + length},
               &(struct fetch_order){.kind = FETCH_AHEAD, .request_bytes = LARGEST_REQUEST / 4});
    cache_unlock(file->activity->cache);
}

static void confirm(struct read *read) {
    struct cache *cache = read->activity->cache;
    read->reply(read->context, NULL, 0, &(struct cache_origin){0}, read->err);
    cache_lock(cache);
    read_free(read);
    cache_unlock(cache);
}

void cache_file_confirm(struct cache_file *file, cache_read_fn done, void *context) {
    struct activity *activity = file->activity;
    struct cache *cache = activity->cache;
    uint64_t size = activity->object.size;
    struct span span = {0, size};
    const char *key = activity->object.key;
    cache_lock(cache);
    if (key_is_parquet(key)) {
        footer_load(activity);
        sequences_note_open(activity);
        span.start = size - 1;
    } else if (size > MIB && (text_ends_with(key, ".orc") || text_ends_with(key, ".dat"))) {
        span.start =
            size - PIECE_BYTES; /* ORC files and StarRocks's segments end in a footer too */
    } else if (size > MIB) {
        span.end = CACHE_KERNEL_REQUEST;
    }
    struct read *read = read_new(activity, span, confirm);
    read->reply = done;
    read->context = context;
    read_gather(read);
    read_request(read);
    cache_unlock(cache);
    read_run(read);
}
