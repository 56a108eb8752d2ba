/* cache/state.h: what the parts of the cache share.
 *
 *   entry   one version of one object; it lives while any of the rest does
 *   block   what is known of 1 MiB of it: its file on disk, its last pass, what is on its way
 *   frame   a block's pieces in memory: in the memory tier, or else in the buffer
 *   activity   how the object is being read, over all its opens; kept for a while after the last
 *   dataset    the same for a table, or a folder outside tables
 *
 * The buffer holds whatever the memory tier does not: read-ahead, data that waits for the disk or
 * for its admission, and the unread rest of a piece. One budget bounds it and the requests under
 * way, and it may borrow room that the memory tier has free.
 *
 * One lock guards all of this, and a function of the cache's private headers needs it held unless
 * it says "Unlocked". It is never held during I/O, a checksum, a copy or a call to the hints. */
#ifndef TARN_CACHE_STATE_H
#define TARN_CACHE_STATE_H

#include "base/lock.h"
#include "base/pool.h"
#include "cache/adaptor.h"
#include "cache/admission.h"
#include "cache/coverage.h"
#include "cache/disk/block_file.h"
#include "cache/plan/columns.h"
#include "cache/plan/streams.h"
#include "cache/policy.h"

#define BUFFER_BYTES (80 * MIB)
#define LARGEST_LOAN (48 * MIB)
/* Reads that stop for this long are taken for the end of a query. */
#define QUIET_US INT64_C(1000000)

struct frame {
    struct block *block;
    struct policy_node node;
    TAILQ_ENTRY(frame) write_link;
    struct piece *pieces[BLOCK_PIECES];
    int64_t filled_us, deferred_us;
    uint16_t held;
    bool in_memory_tier;
    bool dirty;       /* it is to be written to disk, once no more pieces are on their way */
    bool queued;      /* for the writer */
    bool deferred;    /* queued, but not due yet */
    bool disk_evicts; /* the write may evict */
};

struct block {
    struct entry *entry;
    uint64_t number;
    LIST_ENTRY(block) bucket_link, entry_link;
    struct block *next_to_sweep;
    struct frame *frame;
    struct policy_node disk_node;
    struct block_map map;
    struct coverage coverage;
    uint32_t generation; /* of its file; never repeated, though the block be freed and made again */
    uint16_t requested;  /* on their way from the store */
    uint16_t unread;     /* fetched ahead, and not asked for yet */
    uint16_t downloaded; /* since the last pass, so this one's reads count as the store's */
    uint16_t preloaded;  /* asked of the disk ahead of a scan, and not read yet */
    uint16_t from_disk;  /* loaded for this pass, so its reads count as the disk's */
    bool admitted;       /* it has won the right to evict */
    bool asked_again, written;
    bool hurried; /* its admission could not wait for the end of its query */
    bool protect; /* it earned the protected segment before it reached the disk */
    bool spilled; /* the disk evicted it; it goes back only when memory does too */
    bool writing, to_sweep;
};

struct entry {
    uint64_t name, version;
    LIST_ENTRY(entry) bucket_link;
    struct entry *next_to_sweep;
    LIST_HEAD(block_list, block) blocks;
    struct activity *activity;
    struct footer *footer;
    const struct admission *admission; /* the last */
    uint8_t silent_opens;              /* closed without a read, since the last read */
    bool dead;                         /* its table no longer references it */
    bool forgotten;                    /* deleted or replaced: nothing more of it is kept */
    bool probed, to_sweep;
};

/* A Parquet file's footer, in a store of its own. */
struct footer {
    struct entry *entry;
    struct policy_node node;
    struct layout *layout;
    struct file_marks marks;
    uint64_t start; /* in the file */
    uint64_t first_piece;
    size_t piece_count;
    struct piece *pieces[];
};

enum footer_state { FOOTER_UNTRIED, FOOTER_LOADING, FOOTER_SEEN, FOOTER_INVALID };
enum { EARLY_READS = 8, PARTITION_BITS = 8192 };

/* How many row groups, and how many bytes of them, may still be fetched ahead. */
struct reach {
    uint32_t groups;
    uint64_t bytes;
};

struct activity {
    struct entry *entry;
    struct object object; /* does not change */
    struct dataset *dataset;
    bool in_table;
    uint64_t partition; /* a hash of its folder; 0 for a table's metadata */
    unsigned holds, opens;
    TAILQ_ENTRY(activity) link; /* among the idle, or the held */
    LIST_ENTRY(activity) undecided_link;
    bool undecided, decided;

    LIST_HEAD(read_list, read) waiting;
    LIST_HEAD(fetch_list, fetch) fetches;
    uint64_t reads, bulk_reads; /* the second are large, and part of a run */
    bool in_page_cache;         /* it was read through the kernel's */
    int64_t last_read_us;

    struct streams streams;
    struct scatter scatter;
    uint64_t streaming_second; /* the last in which it was counted among the streams */
    bool overflows;            /* a scan is under way that is longer than the memory tier */
    bool read_to_end;          /* by the last read, after fetching ahead */
    uint64_t sequence;         /* the one that fetched it ahead; 0: none */

    enum footer_state footer_state;
    struct span early_reads[EARLY_READS]; /* those that came while the footer was loading */
    unsigned early_read_count;
    bool knows_footer; /* its reader looked at the footer first, as engines do */
    bool copied;       /* its reader is going through it from the start, as cp does */
    bool predicted, scanned;
    struct reach first_groups; /* to fetch once its footer is loaded */
    struct reach next_files;   /* what a queued job is to fetch of the files after it */
    bool next_files_queued;
};

struct dataset {
    LIST_ENTRY(dataset) bucket_link;
    uint64_t hash;
    size_t prefix_length;
    unsigned activities;
    int64_t last_read_us;
    uint64_t usual_run;     /* see streams.usual_length */
    uint64_t footer_length; /* the last that was seen */

    unsigned partitions, partitions_read;
    uint8_t *partition_bits;

    struct column_scan columns;
    unsigned files_scanned, files_predicted, predicted_scanned;
    uint64_t first_partition;
    bool crossed_partitions;
};

struct index {
    size_t bucket_count;
    LIST_HEAD(entry_bucket, entry) * entries;
    struct block_list *blocks;
    size_t entry_count, block_count;
    struct block *blocks_to_sweep; /* those that may have become empty */
    struct entry *entries_to_sweep;
    struct ghosts *ghosts;
    uint64_t *dead_names;
};

enum { DATASET_BUCKETS = 512 };

struct activities {
    TAILQ_HEAD(activity_queue, activity) idle, held;
    size_t idle_count;
    LIST_HEAD(activity_list, activity) undecided;
    LIST_HEAD(dataset_bucket, dataset) datasets[DATASET_BUCKETS];
};

/* The writer's work since it was last idle. Older work counts for less. */
struct backlog {
    bool exists;
    int64_t since_us;
    uint64_t queued, written;
};

struct disk {
    int folder; /* -1: the tier is off */
    uint32_t unit;
    struct policy policy;
    pthread_t writer, recoverer;
    struct pool *helpers; /* the writer's */
    pthread_cond_t work;
    TAILQ_HEAD(frame_queue, frame) due, deferred;
    unsigned due_count, preloads;
    struct block_id *removals;
    size_t removal_count;
    uint32_t last_generation;
    uint64_t folder_bytes;
    struct backlog backlog;
    int64_t paused_until_us, buffered_until_us;
    uint64_t shortfall; /* of the capacity, on a disk that turned out full */
    int64_t shortfall_until_us, warned_us;
    uint64_t unrecovered_bytes; /* at most this much lies in files that are not indexed yet */
    bool recovering, stopping;
};

/* Fetching all of a range in which random reads turned dense. */
struct bulk {
    struct activity *activity; /* NULL: none is running */
    struct span rest;
    bool evicts;
};

/* The number of objects that are being streamed, which share the buffer. */
struct stream_census {
    uint64_t second;
    unsigned now, before;
};

struct cache {
    struct cache_options options;
    char *dir;
    struct cache_hints hints;
    struct store *store;
    struct clock *clock;
    uint64_t store_hash;
    struct piece_pool *pieces;
    struct pool *io, *planner, *offers;
    struct sequences *sequences; /* the planner's own, without the lock */
    pthread_t decider;
    _Atomic uint64_t memory_hit_bytes, disk_hit_bytes, miss_bytes;

    struct lock lock;
    pthread_cond_t changed; /* a request or a write ended, or an activity was let go */
    pthread_cond_t undecided;
    struct index index;
    struct activities activities;
    struct policy memory, buffer, footers;
    int64_t last_read_us;
    uint64_t pool_goal; /* the size that the piece pool is being brought to; 0: it is not */
    uint64_t incoming_bytes;
    uint64_t loan; /* the memory tier's room that the buffer is using */
    struct disk disk;
    struct adaptor adaptor;
    struct bulk bulk;
    struct stream_census census;
    struct cache_stats stats; /* the counters only */
    unsigned queued_offers;
    bool closing;
};

static inline int64_t cache_now_us(const struct cache *cache) {
    return cache->clock->steady_us(cache->clock);
}

static inline bool disk_enabled(const struct cache *cache) {
    return cache->disk.folder >= 0;
}

/* What counts against the buffer's budget. */
static inline uint64_t buffer_taken(const struct cache *cache) {
    return cache->buffer.used + cache->incoming_bytes;
}

static inline unsigned block_held(const struct block *block) {
    return block->frame ? block->frame->held : 0;
}

static inline struct block_id block_identity(const struct block *block) {
    return (struct block_id){block->entry->name, block->entry->version, block->number};
}

#endif
