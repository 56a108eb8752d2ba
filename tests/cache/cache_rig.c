#include "tests/cache/cache_rig.h"

#include "backend/ops.h"
#include "base/mem.h"
#include "base/text.h"
#include "cache/state.h"

#include <fts.h>
#include <sys/stat.h>

/* Objects repeat it. Its length is prime, so no two pieces are alike. */
static unsigned char pattern[262147];

static void describe(void *context, const char *key, struct cache_hint *out) {
    const struct cache_rig *rig = context;
    *out = (struct cache_hint){0};
    if (text_starts_with(key, "table/"))
        *out = (struct cache_hint){
            .in_table = true, .table_length = strlen("table/"), .partition_count = rig->partitions};
}

static bool just_listed(void *context, const char *key) {
    (void)context, (void)key;
    return false;
}

static size_t following(void *context, const char *prefix, const char *key, struct object *out,
                        size_t max) {
    const struct cache_rig *rig = context;
    size_t count = 0;
    for (size_t i = 0; i < rig->object_count && count < max; i++)
        if (text_starts_with(rig->objects[i].key, prefix) && strcmp(rig->objects[i].key, key) > 0)
            out[count++] = object_copy(&rig->objects[i]);
    return count;
}

static size_t preceding(void *context, const char *key, struct object *out, size_t max) {
    const struct cache_rig *rig = context;
    size_t count = 0;
    for (size_t i = rig->object_count; i-- > 0 && count < max;)
        if (strncmp(rig->objects[i].key, key, key_folder_length(key)) == 0 &&
            strcmp(rig->objects[i].key, key) < 0)
            out[count++] = object_copy(&rig->objects[i]);
    return count;
}

static int before_disk_io(void *context, bool writing) {
    struct cache_rig *rig = context;
    struct clock *clock = clock_system();
    while (writing && rig->writes_stuck)
        clock->sleep_ms(clock, 5);
    if (!writing && rig->stopped_at_us)
        rig->stopped_at_us += rig->read_delay_ms * INT64_C(1000);
    else if (!writing && rig->read_delay_ms > 0)
        clock->sleep_ms(clock, rig->read_delay_ms);
    return writing ? rig->write_errno : rig->read_errno;
}

static int64_t steady_us(struct clock *clock) {
    int64_t stopped_at_us = CONTAINER_OF(clock, struct cache_rig, clock)->stopped_at_us;
    return stopped_at_us ? stopped_at_us : clock_system()->steady_us(clock_system());
}

int cache_rig_setup(void **state) {
    struct cache_rig *rig = xcalloc(1, sizeof *rig);
    struct err err;
    rng_fill(&(struct rng){1}, pattern, sizeof pattern);
    rig->clock = *clock_system();
    /* Otherwise a pause of the machine would end a query, or make the disk count as slow. */
    rig->stopped_at_us = rig->clock.steady_us(clock_system());
    rig->clock.steady_us = steady_us;
    rig->folder = temp_folder_new();
    rig->cache_dir = temp_folder_new();
    assert_ok(
        source_open(&rig->source, rig->folder, &(struct source_options){0}, clock_system(), &err),
        err);
    rig->store = rig->source.store = fault_store_wrap(rig->source.store);
    /* On a busy host the adaptor would add to the downloads that the tests count. */
    rig->options = (struct cache_options){.dir = rig->cache_dir,
                                          .no_io_adaptor = true,
                                          .before_disk_io = before_disk_io,
                                          .disk_io_context = rig};
    *state = rig;
    return 0;
}

int cache_rig_teardown(void **state) {
    struct cache_rig *rig = *state;
    rig->writes_stuck = false;
    cache_rig_close(rig);
    source_close(&rig->source);
    for (size_t i = 0; i < rig->object_count; i++)
        object_free(&rig->objects[i]);
    temp_folder_remove(rig->folder);
    temp_folder_remove(rig->cache_dir);
    free(rig);
    return 0;
}

void cache_rig_open(struct cache_rig *rig, uint64_t memory_size, uint64_t disk_size) {
    struct err err;
    struct cache_hints hints = {rig, describe, just_listed, following, preceding};
    cache_rig_close(rig);
    rig->options.memory_size = memory_size;
    rig->options.disk_size = disk_size;
    assert_ok(cache_open(&rig->cache, &rig->options, rig->store, &hints, &rig->clock, &err), err);
    cache_rig_settle(rig);
    fault_store_reset_counts(rig->store);
}

void cache_rig_close(struct cache_rig *rig) {
    cache_close(rig->cache);
    rig->cache = NULL;
}

/* The run of the object's bytes that starts at `offset`, cut to `*length` at most. */
static const unsigned char *bytes_at(int64_t seed, uint64_t offset, size_t *length) {
    size_t start = ((uint64_t)seed + offset) % sizeof pattern;
    *length = least(*length, sizeof pattern - start);
    return pattern + start;
}

const struct object *cache_rig_make(struct cache_rig *rig, const char *key, uint64_t size) {
    assert_true(rig->object_count < CACHE_RIG_OBJECTS);
    int64_t seed = (int64_t)rig->object_count * 1009;
    unsigned char *bytes = xmalloc(size + 1);
    for (size_t done = 0, run; (run = size - done) > 0; done += run) {
        const unsigned char *from = bytes_at(seed, done, &run);
        memcpy(bytes + done, from, run);
    }
    write_file(rig->folder, key, bytes, size);
    free(bytes);
    struct object *object = &rig->objects[rig->object_count];
    struct err err;
    assert_ok(store_head(fault_store_inner(rig->store), STORE_WAITED, key, object, &err), err);
    object->mtime_ms = seed;
    rig->object_count++;
    return object;
}

static bool bytes_are_right(int64_t seed, uint64_t offset, const unsigned char *bytes,
                            size_t length) {
    for (size_t done = 0, run; (run = length - done) > 0; done += run) {
        const unsigned char *expected = bytes_at(seed, offset + done, &run);
        if (memcmp(bytes + done, expected, run) != 0)
            return false;
    }
    return true;
}

static void read_done(void *context, const struct iovec *parts, int count,
                      const struct cache_origin *origin, const struct err *err) {
    struct pending_read *read = context;
    uint64_t length = 0;
    bool right = true;
    for (int i = 0; i < count; length += parts[i++].iov_len)
        right &= bytes_are_right(read->object->mtime_ms, read->offset + length, parts[i].iov_base,
                                 parts[i].iov_len);
    pthread_mutex_lock(&read->lock);
    read->right =
        right && length == read->length && origin->memory + origin->disk + origin->store == length;
    read->code = err ? err->code : ERR_NONE;
    read->origin = *origin;
    read->done = true;
    pthread_cond_signal(&read->ended);
    pthread_mutex_unlock(&read->lock);
}

void cache_rig_begin(struct pending_read *read, struct cache_file *file,
                     const struct object *object, uint64_t offset, size_t length) {
    *read = (struct pending_read){
        .object = object, .offset = offset, .length = least(length, excess(object->size, offset))};
    pthread_mutex_init(&read->lock, NULL);
    pthread_cond_init(&read->ended, NULL);
    cache_read(file, offset, length, read_done, read);
}

bool cache_rig_is_done(struct pending_read *read) {
    pthread_mutex_lock(&read->lock);
    bool done = read->done;
    pthread_mutex_unlock(&read->lock);
    return done;
}

enum err_code cache_rig_finish(struct pending_read *read) {
    pthread_mutex_lock(&read->lock);
    while (!read->done)
        pthread_cond_wait(&read->ended, &read->lock);
    pthread_mutex_unlock(&read->lock);
    pthread_cond_destroy(&read->ended);
    pthread_mutex_destroy(&read->lock);
    if (read->code != ERR_NONE)
        return read->code;
    return read->right ? ERR_NONE : ERR_CORRUPT;
}

struct cache_origin cache_rig_read(struct cache_rig *rig, const struct object *object,
                                   uint64_t offset, uint64_t length) {
    struct cache_origin total = {0};
    struct cache_file *file = cache_file_open(rig->cache, object);
    enum err_code code = ERR_NONE;
    for (uint64_t done = 0; done < length && code == ERR_NONE; done += 128 * KIB) {
        struct pending_read read;
        cache_rig_begin(&read, file, object, offset + done, least(128 * KIB, length - done));
        code = cache_rig_finish(&read);
        total.memory += read.origin.memory;
        total.disk += read.origin.disk;
        total.store += read.origin.store;
    }
    cache_file_close(file);
    assert_int_equal(code, ERR_NONE);
    return total;
}

/* Deferred writes are hurried, so that no test waits for a pause in its own reads. */
static bool is_busy(struct cache *cache) {
    cache_lock(cache);
    const struct disk *disk = &cache->disk;
    while (!TAILQ_EMPTY(&cache->queue.deferred))
        queue_hurry(cache, TAILQ_FIRST(&cache->queue.deferred));
    bool busy = cache->incoming_bytes > 0 || cache->queued_offers > 0 || disk->preloads > 0 ||
                disk->recovering || cache->queue.backlog.exists || disk->removal_count > 0;
    cache_unlock(cache);
    return busy;
}

void cache_rig_settle(struct cache_rig *rig) {
    for (int ms = 0;; ms++) {
        pool_drain(rig->cache->io);
        pool_drain(rig->cache->planner);
        assert_true(fault_store_wait_idle(rig->store));
        if (!is_busy(rig->cache))
            return;
        assert_true(ms < 20000);
        clock_system()->sleep_ms(clock_system(), 1);
    }
}

uint64_t cache_rig_downloaded(struct cache_rig *rig) {
    cache_rig_settle(rig);
    uint64_t bytes = fault_store_bytes_down(rig->store);
    fault_store_reset_counts(rig->store);
    return bytes;
}

uint64_t cache_rig_scan(struct cache_rig *rig, const struct object *object) {
    cache_rig_downloaded(rig);
    cache_rig_read(rig, object, 0, object->size);
    return cache_rig_downloaded(rig);
}

struct cache_stats cache_rig_stats(struct cache_rig *rig) {
    struct cache_stats stats;
    cache_stats(rig->cache, &stats);
    return stats;
}

struct cache_explanation cache_rig_explain(struct cache_rig *rig, const struct object *object) {
    struct cache_explanation explanation;
    cache_explain(rig->cache, object, &explanation);
    return explanation;
}

uint64_t cache_rig_walk(struct cache_rig *rig, void (*visit)(const char *path)) {
    uint64_t bytes = 0;
    FTS *walk = fts_open((char *[]){rig->cache_dir, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    assert_non_null(walk);
    for (const FTSENT *item; (item = fts_read(walk));) {
        if (item->fts_info == FTS_F || item->fts_info == FTS_D)
            bytes += (uint64_t)item->fts_statp->st_blocks * 512;
        if (item->fts_info == FTS_F && visit)
            visit(item->fts_path);
    }
    fts_close(walk);
    return bytes;
}
