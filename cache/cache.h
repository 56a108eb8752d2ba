/* cache/cache.h: blocks of object versions, in memory and on disk, and the fetching that fills
 * them. Threads: any call may overlap any other, except cache_close(). Only cache_warm() waits on
 * the store. */
#pragma once

#include "backend/store.h"
#include "base/clock.h"

#include <sys/uio.h>

/* What a mount tells the kernel. Its read-ahead runs past the end of a Parquet column by up to two
 * windows, which must be downloaded, and a large read widens the window to a request's size. So
 * requests of 1 MiB speed a scan up by 15 to 30%, but make a selective query download half as much
 * again. More read-ahead gains at most 1%, since the cache fetches ahead by itself. */
enum { CACHE_KERNEL_REQUEST = 128 << 10, CACHE_KERNEL_READ_AHEAD = 32 << 10 };

enum cache_policy { CACHE_SLRU, CACHE_LRU };
enum cache_populate { POPULATE_AUTO, POPULATE_ALWAYS, POPULATE_NEVER };

/* A size of 0 turns its tier off. With both off, reads are still fetched ahead. */
struct cache_options {
    const char *dir;
    uint64_t disk_size, memory_size;
    enum cache_policy policy;
    enum cache_populate populate;
    bool no_io_adaptor; /* hits stay on the disk, however slow it is */
    /* Optional, to inject faults: runs before each read or write of a block's file, on any thread.
     * It may sleep, and returns 0 or the errno with which the transfer fails. */
    int (*before_disk_io)(void *context, bool writing);
    void *disk_io_context;
};

/* Where a key stands among tables. */
struct cache_hint {
    bool in_table, in_log;
    size_t table_length;      /* this much of the key is the table's root, with its '/' */
    unsigned partition_count; /* of the table, as far as is known; 0: unknown or none */
};

/* What the cache may ask about the tree. No call waits on I/O, and the cache holds no lock
 * while it makes one. */
struct cache_hints {
    void *context;
    void (*describe)(void *context, const char *key, struct cache_hint *out);
    /* Whether a program has read the names in the file's folder a moment ago. */
    bool (*just_listed)(void *context, const char *key);
    /* Up to `max` files that follow `key` in key order and lie under `prefix`, from listings that
     * are at hand. A folder's own files follow its key. The cache frees them. */
    size_t (*following)(void *context, const char *prefix, const char *key, struct object *out,
                        size_t max);
    /* The same for the files before `key` in its own folder, nearest first. */
    size_t (*preceding)(void *context, const char *key, struct object *out, size_t max);
};

struct cache;

/* Copies the options and the hints. Borrows the store and the clock. */
int cache_open(struct cache **out, const struct cache_options *options, struct store *store,
               const struct cache_hints *hints, struct clock *clock, struct err *err);
/* Keeps what it can for the next open. Every file must be closed. NULL is fine. */
void cache_close(struct cache *cache);

/* One open of one version. Cheap, and evidence of use even if no read follows. */
struct cache_file *cache_file_open(struct cache *cache, const struct object *object);
/* Whether this open should go past the kernel's page cache. That is so for the first scan of a very
 * large file that the disk tier keeps: to fill the page cache as well would take a quarter of its
 * time, and push out what other readers use. */
bool cache_file_skips_kernel(const struct cache_file *file);
/* Reads that are under way still finish. */
void cache_file_close(struct cache_file *file);

/* Prefetched bytes count as the store's the first time that they are read. */
struct cache_origin {
    uint64_t memory, disk, store;
};

/* `err` is NULL on success, and ERR_STALE if the version is gone. `parts` lives for the call. */
typedef void (*cache_read_fn)(void *context, const struct iovec *parts, int count,
                              const struct cache_origin *origin, const struct err *err);

/* Calls done() once with the whole range, cut at the object's end: before it returns on a hit, and
 * otherwise later from another thread, where done() must not block. */
void cache_read(struct cache_file *file, uint64_t offset, size_t length, cache_read_fn done,
                void *context);

/* The reader has said that it will read this range next. Fetches it, as far as there is room. */
void cache_file_expect(struct cache_file *file, uint64_t offset, uint64_t length);

/* A program walks the partitions under this folder. If it is an engine, it will take the schema
 * from the first Parquet file. Takes no lock of the cache's. */
void cache_expect_dataset(struct cache *cache, const char *folder);

/* Whether none of the version was cached when it was opened, so that any read needs the store. */
bool cache_file_is_cold(const struct cache_file *file);
/* Fetches now what a first read is likely to, and so learns whether the version is still there.
 * Calls done() as cache_read() does, but with no bytes, and counts as no read. */
void cache_file_confirm(struct cache_file *file, cache_read_fn done, void *context);

/* The key was deleted or replaced: drops every version of it. */
void cache_forget(struct cache *cache, const char *key);
/* Blocks of a key that its table no longer references are evicted first. */
void cache_set_live(struct cache *cache, const char *key, bool live);
/* Offers what was just written. Takes `fd`, whose content no longer changes. */
void cache_offer(struct cache *cache, const struct object *object, int fd);

struct cache_warmth {
    uint64_t cached_bytes, fetched_bytes;
    size_t columns_found; /* how many of `columns` the file has */
};

/* Loads the object, or only the footer and those columns of a Parquet file if there are any, and
 * waits. Several may run at once. */
int cache_warm(struct cache *cache, const struct object *object, const struct strings *columns,
               struct cache_warmth *out, struct err *err);

struct cache_explanation {
    uint64_t cached_bytes, memory_bytes, disk_bytes; /* a block can be in both tiers */
    const char *decision, *reason; /* the last admission, in static text; NULL if none */
};

void cache_explain(struct cache *cache, const struct object *object, struct cache_explanation *out);

struct cache_tier_stats {
    uint64_t capacity, used, hit_bytes;
    uint64_t probation_used, protected_capacity, protected_used, evicted_bytes;
};

struct cache_stats {
    struct cache_tier_stats memory, disk;
    uint64_t miss_bytes;
    uint64_t prefetch_bytes, prefetch_used_bytes, prefetch_wasted_bytes;
    uint64_t footers, footer_bytes;
    uint64_t diverted_bytes; /* hits that went to the store because the disk was slower */
    uint64_t corrupt_blocks, disk_errors;
};

void cache_stats(struct cache *cache, struct cache_stats *out);
