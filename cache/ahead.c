#include "cache/ahead.h"

#include "cache/disk/load.h"
#include "cache/fetch.h"
#include "cache/sequences.h"
#include "cache/state.h"

#define WINDOW_WITHOUT_LOAN (64 * MIB)
#define WINDOW_FOR_LARGEST (12 * LARGEST_REQUEST)
#define SMALLEST_REQUEST (512 * KIB)
/* A file this small costs hardly more than its first piece. */
#define TINY_FILE (256 * KIB)
enum { REQUESTS_PER_WINDOW = 8, PRELOADED_BLOCKS = 8, MAX_PRELOADS = 16 };

static bool is_parquet(const struct activity *activity) {
    return activity->entry->footer || activity->footer_state == FOOTER_LOADING;
}

static bool reads_the_end(const struct read *read) {
    return read->span.end == read->activity->object.size;
}

struct stream *ahead_observe(struct read *read) {
    struct activity *activity = read->activity;
    struct stream *stream = streams_observe(&activity->streams, read->span);
    activity->read_to_end = reads_the_end(read) && stream->fetched > 0;
    if (reads_the_end(read) && stream->span.start > 0)
        activity->knows_footer = true;
    activity->copied = !activity->knows_footer && stream->span.start == 0 &&
                       stream->bytes >= least(activity->object.size, MIB);
    uint64_t memory = read->activity->cache->memory.capacity;
    /* A file that is open past the page cache was taken for a scan from the start. */
    uint64_t proof = activity->in_page_cache ? memory / 8 : 0;
    activity->overflows =
        stream->bytes > most(proof, 2 * MIB) && activity->object.size - stream->span.start > memory;
    footer_expect(read);
    read->news.chunk = NO_CHUNK;
    if (is_parquet(activity))
        read->news = chunks_observe(activity, read->span);
    else
        activity_note_data(activity);
    return stream;
}

/* An engine's run through neighbouring columns ends where those do, so it is left to chunks.c. */
static bool may_stream(const struct activity *activity, const struct stream *stream) {
    if (!is_parquet(activity) || (stream->span.start == 0 && !activity->knows_footer))
        return true;
    const struct footer *footer = activity->entry->footer;
    return footer && stream->bytes > activity->object.size / most(1, footer->layout->groups) + MIB;
}

static uint64_t widest_window(const struct cache *cache) {
    return WINDOW_WITHOUT_LOAN + buffer_credit(cache);
}

/* Each request costs the store something whatever its size, but one connection is slow. So this is
 * the largest size that still leaves many requests under way, which for the largest of all takes a
 * window with a loan. `rest` is how much of the file lies ahead of a window that is growing. */
static uint64_t request_size(uint64_t window, uint64_t rest) {
    uint64_t largest = window >= WINDOW_FOR_LARGEST ? LARGEST_REQUEST : LARGEST_REQUEST / 2;
    /* With this much to go, the window will widen long before the end. */
    uint64_t requests =
        rest > 2 * WINDOW_FOR_LARGEST ? REQUESTS_PER_WINDOW / 2 : REQUESTS_PER_WINDOW;
    uint64_t bytes = SMALLEST_REQUEST;
    while (bytes < largest && 2 * bytes * requests <= window)
        bytes *= 2;
    return bytes;
}

/* The object's share of the buffer. */
static uint64_t fair_window(struct activity *activity) {
    struct cache *cache = activity->cache;
    struct stream_census *census = &cache->census;
    uint64_t second = (uint64_t)(activity->last_read_us / QUIET_US) + 1;
    if (census->second != second)
        *census = (struct stream_census){second, 0, census->second + 1 == second ? census->now : 0};
    if (activity->streaming_second != second)
        census->now++;
    activity->streaming_second = second;
    /* Files that were read one after another are counted too, so only a full buffer is shared. */
    uint64_t widest = widest_window(cache);
    if (buffer_taken(cache) < widest)
        return widest;
    return most(widest / most(1, most(census->now, census->before)), 2 * SMALLEST_REQUEST);
}

static void fetch_stream(const struct read *read, struct stream *stream, uint64_t window) {
    struct activity *activity = read->activity;
    window = least(window, fair_window(activity));
    struct fetch_order order = {.kind = FETCH_AHEAD,
                                .request_bytes =
                                    request_size(window, activity->object.size - stream->span.end)};
    /* A miss shows that what was fetched ahead is gone. */
    uint64_t start = read->missed ? stream->span.end : most(stream->span.end, stream->fetched);
    /* Whole requests only, or the window would creep forward in tiny ones. */
    uint64_t end = (stream->span.end + window) / order.request_bytes * order.request_bytes;
    if (stream->span.end + window >= activity->object.size)
        end = activity->object.size;
    if (start < end)
        stream->fetched = fetch_span(activity, (struct span){start, end}, &order);
}

/* While the disk is slow, the store supplies its share of a scan's blocks too. */
static void preload_block(struct activity *activity, struct block *block) {
    struct cache *cache = activity->cache;
    if (block->preloaded || cache->disk.preloads >= MAX_PRELOADS)
        return;
    unsigned pieces = disk_claim_ahead(cache, block, block->map.pieces);
    if (!pieces)
        return;
    if (!adaptor_diverts(&cache->adaptor, cache_now_us(cache))) {
        disk_preload(activity, block);
        return;
    }
    unsigned first = (unsigned)__builtin_ctz(pieces);
    unsigned count = (unsigned)__builtin_ctz(~(pieces >> first));
    fetch_pieces(activity, block->number * BLOCK_PIECES + first, count,
                 &(struct fetch_order){.kind = FETCH_DIVERTED});
}

static void preload_from_disk(const struct read *read, uint64_t window) {
    uint64_t current = read->span.end / BLOCK_BYTES;
    uint64_t last = least(current + PRELOADED_BLOCKS, (read->span.end + window) / BLOCK_BYTES);
    for (uint64_t number = current + 1; number <= last; number++) {
        struct block *block = block_find(read->activity->cache, read->activity->entry, number);
        if (block)
            preload_block(read->activity, block);
    }
}

/* What could be cached without pushing out protected blocks, or any at all. */
static uint64_t bulk_room(const struct cache *cache, bool evicts) {
    const struct policy *tier =
        cache->disk.policy.capacity > cache->memory.capacity ? &cache->disk.policy : &cache->memory;
    if (!evicts)
        return policy_room(tier);
    return excess(tier->capacity, tier->overhead + tier->segment_used[SEGMENT_PROTECTED]);
}

static void start_bulk(struct activity *activity) {
    struct cache *cache = activity->cache;
    const struct admission *admission = activity->entry->admission;
    if (cache->bulk.activity || !admission || admission->right == ADMIT_NOWHERE)
        return;
    struct span span = activity->scatter.span;
    /* The reads that were seen lie one gap inside the range that is being read. */
    uint64_t gap = (span.end - span.start) / activity->scatter.misses;
    span.start = excess(span.start, 4 * gap) / BLOCK_BYTES * BLOCK_BYTES;
    span.end =
        least(units_in(span.end + 4 * gap, BLOCK_BYTES) * BLOCK_BYTES, activity->object.size);
    bool evicts = admission->right == ADMIT_EVICTING;
    if (span.end - span.start > bulk_room(cache, evicts))
        return;
    activity->scatter = (struct scatter){0};
    cache->bulk = (struct bulk){activity, span, evicts};
    ahead_resume(cache);
}

static void grow_pool(void *argument) {
    struct cache *cache = argument;
    piece_pool_grow(cache->pieces, cache->pool_goal);
    cache->pool_goal = 0;
}

/* The processor is idle while misses wait for the store, and will be the limit once they turn into
 * a bulk fetch. So its buffers are made ready now. */
static void prepare_for_bulk(struct cache *cache, struct span span) {
    uint64_t bytes = least(span.end - span.start, widest_window(cache));
    if (cache->pool_goal > 0 || bytes < piece_pool_size(cache->pieces) + LARGEST_REQUEST)
        return;
    cache->pool_goal = bytes;
    pool_submit(cache->io, grow_pool, cache);
}

static void note_stray_miss(struct activity *activity, struct span read) {
    enum density density = scatter_observe(&activity->scatter, read);
    if (density == THICKENING)
        prepare_for_bulk(activity->cache, activity->scatter.span);
    else if (density == DENSE)
        start_bulk(activity);
}

static bool bulk_is_wanted(const struct cache *cache) {
    const struct bulk *bulk = &cache->bulk;
    int64_t idle_us = cache_now_us(cache) - bulk->activity->last_read_us;
    return bulk->rest.start < bulk->rest.end && !bulk->activity->entry->forgotten &&
           idle_us < (bulk->activity->opens > 0 ? 2 * QUIET_US : QUIET_US / 10) &&
           bulk_room(cache, bulk->evicts) > 0;
}

void ahead_resume(struct cache *cache) {
    uint64_t window = widest_window(cache);
    struct fetch_order order = {.kind = FETCH_BULK, .request_bytes = request_size(window, 0)};
    struct bulk *bulk = &cache->bulk;
    while (bulk->activity && cache->incoming_bytes + 2 * order.request_bytes < window) {
        if (!bulk_is_wanted(cache)) {
            bulk->activity = NULL;
            return;
        }
        struct span step = {bulk->rest.start,
                            least(bulk->rest.start + order.request_bytes, bulk->rest.end)};
        struct activity *activity = activity_hold(bulk->activity);
        bulk->rest.start = fetch_span(activity, step, &order);
        activity_release(activity);
        if (bulk->rest.start < step.end)
            return;
    }
}

/* Requests that take the read's own pieces along, which saves it a request of its own. */
static void fetch_around(struct read *read) {
    struct activity *activity = read->activity;
    uint64_t size = activity->object.size;
    bool eager = read->span.end >= PIECE_BYTES && size <= MIB && !is_parquet(activity);
    if (read->news.chunk != NO_CHUNK)
        chunks_fetch_current(activity, read->span, &read->news);
    else if (read->missed && read->span.start == 0 && (size <= TINY_FILE || eager))
        fetch_span(activity, (struct span){0, size},
                   &(struct fetch_order){.kind = FETCH_AHEAD, .request_bytes = MIB});
}

void ahead_fetch(struct read *read, struct stream *stream) {
    struct activity *activity = read->activity;
    if (read->cold)
        fetch_around(read);
    read_request(read);
    if (read->on_disk && read->news.chunk != NO_CHUNK)
        read->along = (struct span){read->span.end, chunks_current(activity, &read->news).end};

    uint64_t window = may_stream(activity, stream) ? stream_window(&activity->streams, stream) : 0;
    if (window > 0 && (read->on_disk || read->preloaded || read->cold))
        preload_from_disk(read, window);
    if (!read->cold)
        return;
    if (window > 0)
        fetch_stream(read, stream, window);
    if (read->news.progress)
        chunks_fetch_ahead(activity, read->news.reached);
    bool stray = stream->reads == 1;
    if (read->missed && stray && !is_parquet(activity) &&
        read->activity->cache->bulk.activity != activity)
        note_stray_miss(activity, read->span);
    if (reads_the_end(read))
        sequences_note_end(activity, stream->span.start == 0);
}

void ahead_note_close(struct activity *activity) {
    /* A run that stopped where the last did, and so wasted nothing, confirms it. */
    uint64_t length = streams_stopped_short(&activity->streams);
    if (!is_parquet(activity) && (length > 0 || activity->read_to_end))
        activity->dataset->usual_run = length;
}
