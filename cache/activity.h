/* cache/activity.h: how objects are being read. An activity is one object version's record, over
 * all its opens, and is kept for a while after the last. A dataset is the same for a table, or for
 * a folder outside tables. Admission and read-ahead take their facts from both. */
#pragma once

#include "cache/chunks.h"
#include "cache/footers.h"
#include "cache/plan/streams.h"

#include <pthread.h>

/* Reads that stop for this long are taken for the end of a query. */
#define QUIET_US INT64_C(1000000)
enum { PARTITION_BITS = 8192, DATASET_BUCKETS = 512 };

struct activity {
    struct cache *cache;
    struct entry *entry;
    struct object object; /* does not change */
    struct dataset *dataset;
    bool in_table;
    uint64_t partition; /* a hash of its folder; 0 for a table's metadata */
    unsigned holds, opens;
    TAILQ_ENTRY(activity) link; /* among the idle, or the held */
    LIST_ENTRY(activity) undecided_link;
    bool undecided, decided;

    struct read_list waiting;
    LIST_HEAD(fetch_list, fetch) fetches;
    uint64_t reads, bulk_reads; /* the second are large, and part of a run */
    uint64_t bytes_read;
    bool in_page_cache; /* it was read through the kernel's */
    int64_t last_read_us;

    struct streams streams;
    struct scatter scatter;
    uint64_t streaming_second; /* the last in which it was counted among the streams */
    bool overflows;            /* a scan is under way that is longer than the memory tier */
    bool read_to_end;          /* by the last read, after fetching ahead */
    uint64_t sequence;         /* the id of the one that fetched it ahead; 0: none */

    enum footer_state footer_state;
    int64_t next_guess_us; /* see activity_is_worth_a_guess() */
    bool knows_footer;     /* its reader looked at the footer first, as engines do */
    bool copied;           /* its reader is going through it from the start, as cp does */
    struct chunks_ahead chunks;
};

struct dataset {
    LIST_ENTRY(dataset) bucket_link;
    uint64_t hash;
    size_t prefix_length;
    unsigned activities;
    int64_t last_read_us;
    uint64_t usual_run;     /* see streams.usual_length */
    uint64_t footer_length; /* the last that was seen */
    uint64_t tail_length;   /* how much of a file's end the last reader took to find its footer */

    unsigned partitions, partitions_read;
    uint8_t *partition_bits;

    struct column_scan columns;
    unsigned files_scanned, files_predicted, predicted_scanned;
    bool needs_whole_pieces; /* a read has run into a gap */
    uint64_t first_partition;
    bool crossed_partitions;
};

struct activities {
    TAILQ_HEAD(activity_queue, activity) idle, held;
    size_t idle_count;
    LIST_HEAD(activity_list, activity) undecided;
    LIST_HEAD(dataset_bucket, dataset) datasets[DATASET_BUCKETS];
    int64_t last_read_us;
    pthread_t decider;
    pthread_cond_t wake_decider;
};

void activities_init(struct activities *activities);
/* None may be held. */
void activities_free(struct cache *cache);

/* Takes the cache's lock, and returns the object's activity, held. */
struct activity *activity_lock(struct cache *cache, const struct object *object);
/* An activity that is held is not freed. */
struct activity *activity_hold(struct activity *activity);
void activity_release(struct activity *activity);
/* Releases the activity, and then the lock. */
void activity_unlock(struct activity *activity);
/* Frees the entry's activity, if it has one that nobody holds. */
void activity_drop_idle(struct entry *entry);

/* A reader has asked for some of it. */
void activity_note_read(struct activity *activity);
/* And that was data, as opposed to a Parquet file's footer. */
void activity_note_data(struct activity *activity);

/* Whether to fetch the end of a file that nobody has asked for. Not if that was done a moment ago
 * and it has gone unread: it would only go again. */
bool activity_is_worth_a_guess(const struct activity *activity);
void activity_note_guess(struct activity *activity);

/* block_get(), for a block that may come to hold pieces. */
struct block *activity_block(struct activity *activity, uint64_t number);

/* Adds what is known of the object and its table. `activity` may be NULL. */
void activity_add_facts(const struct activity *activity, struct admission_facts *facts);
/* Has the object's blocks judged again once its query is over. */
void activity_defer_admission(struct activity *activity);
/* Judges them now. */
void activity_decide(struct activity *activity);
/* Unlocked: the thread that does so for each query that goes quiet, until the cache closes. */
void *activities_run_decider(void *argument);

/* Whether a folder below the first `root_length` bytes of `key` is one that engines skip. */
bool key_is_hidden(const char *key, size_t root_length);
