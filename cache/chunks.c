#include "cache/chunks.h"

#include "base/mem.h"
#include "base/text.h"
#include "cache/fetch.h"
#include "cache/state.h"

#include <stdlib.h>
#include <string.h>

#define SCAN_WINDOW (48 * MIB)
/* A longer chunk is fetched as it is read, this far ahead. */
#define CHUNK_WINDOW (16 * MIB)
#define SHORTEST_WINDOW (512 * KIB)
enum { STEPS_PER_WINDOW = 4, WINDOWS_IN_BUFFER = 32 };
/* In a file this small, reads of the footer and of data cannot be told apart. */
#define TINY_PARQUET (384 * KIB)
#define NARROW_CHUNK (128 * KIB)
enum { COLUMNS_PER_USED = 4 };
/* Of the reads that came before the footer, all count for their columns, and so many fetch. */
enum { EARLY_READS_FETCHING = 8 };
enum { STEPS_PER_REACH = 8, MAX_NEXT_FILES = 32, MAX_CHUNKS_WALKED = 1 << 14 };
/* Downloading a gap costs less than a second request, up to one piece in this many. */
enum { PIECES_PER_GAP = 24 };

/* What a reader is about to ask for comes sooner in several parts. */
static const struct fetch_order SOON = {.kind = FETCH_AHEAD, .request_bytes = 2 * MIB};
static const struct fetch_order LATER = {.kind = FETCH_AHEAD, .request_bytes = LARGEST_REQUEST};

/* Where a query takes a few of many narrow columns, the rest of a piece would go unread. */
static uint64_t fetch_run(struct activity *activity, struct span span,
                          const struct fetch_order *model) {
    const struct dataset *dataset = activity->dataset;
    struct fetch_order order = *model;
    if (excess(span.end, span.start) <= NARROW_CHUNK && !dataset->needs_whole_pieces &&
        dataset->columns.count >= COLUMNS_PER_USED * (1 + columns_in_use(&dataset->columns)))
        order.only = span;
    return fetch_span(activity, span, &order);
}

static bool was_read(const struct activity *activity, uint64_t offset) {
    const struct footer *footer = activity->entry->footer;
    return footer && offset < activity->object.size &&
           footer->pages_read[offset / PIECE_BYTES] == UINT16_MAX;
}

/* The kernel has what it read along with a neighbouring chunk. If the cache has not kept that, a
 * second copy would never be read, and would fill the buffer. */
static bool is_done_with(const struct activity *activity, uint64_t offset) {
    return was_read(activity, offset) && !reads_await(activity, offset / PIECE_BYTES);
}

static uint64_t fetch_chunks(struct activity *activity, struct span span,
                             const struct fetch_order *order) {
    for (uint64_t start = span.start, end; start < span.end; start = end) {
        bool skips = is_done_with(activity, start);
        for (end = start; end < span.end && is_done_with(activity, end) == skips;)
            end = least((end / PIECE_BYTES + 1) * PIECE_BYTES, span.end);
        uint64_t reached = skips ? end : fetch_run(activity, (struct span){start, end}, order);
        if (reached < end)
            return reached;
    }
    return span.end;
}

/* A query reads no page twice, so such a read begins the next. */
static void note_pages(struct activity *activity, struct span read) {
    uint16_t *pages = activity->entry->footer->pages_read;
    if (was_read(activity, read.start))
        memset(pages, 0, units_in(activity->object.size, PIECE_BYTES) * sizeof *pages);
    for (uint64_t piece = read.start / PIECE_BYTES; piece * PIECE_BYTES < read.end; piece++)
        pages[piece] |= pages_finished(read, piece);
}

struct column_news chunks_observe(struct activity *activity, struct span read) {
    struct footer *footer = activity->entry->footer;
    struct dataset *dataset = activity->dataset;
    if (!footer) {
        *ARRAY_ADD(activity->chunks.early_reads, activity->chunks.early_read_count) = read;
        return (struct column_news){.chunk = NO_CHUNK};
    }
    note_pages(activity, read);
    if (activity->object.size <= TINY_PARQUET)
        activity_note_data(activity);
    struct column_news news = columns_observe(&dataset->columns, &footer->marks, footer->layout,
                                              read, activity->knows_footer);
    if (!news.progress)
        return news;
    activity_note_data(activity);
    if (!activity->chunks.scanned) {
        activity->chunks.scanned = true;
        dataset->files_scanned++;
        dataset->predicted_scanned += activity->chunks.predicted;
        activity->chunks.predicted = false;
    }
    /* Recent files count for more than earlier ones. */
    if (dataset->files_scanned >= MAX_NEXT_FILES) {
        dataset->files_scanned /= 2;
        dataset->files_predicted /= 2;
        dataset->predicted_scanned /= 2;
    }
    return news;
}

struct span chunks_current(const struct activity *activity, const struct column_news *news) {
    return columns_extent(&activity->dataset->columns, activity->entry->footer->layout,
                          news->chunk);
}

/* An engine that goes round the columns needs a little of each. If the buffer alone has to hold
 * that, the first few must not fill it. */
static uint64_t chunk_window(const struct activity *activity) {
    const struct cache *cache = activity->cache;
    if (!activity->dataset->columns.interleaves ||
        policy_room(&cache->memory) + policy_room(&cache->disk.policy) >= BUFFER_BYTES)
        return CHUNK_WINDOW;
    uint64_t window = CHUNK_WINDOW, free_bytes = excess(BUFFER_BYTES, buffer_taken(cache));
    while (window > most(SHORTEST_WINDOW, free_bytes / WINDOWS_IN_BUFFER))
        window /= 2;
    return window;
}

void chunks_fetch_current(struct activity *activity, struct span read,
                          const struct column_news *news) {
    struct span span = chunks_current(activity, news);
    uint64_t window = chunk_window(activity);
    uint64_t step = most(window / STEPS_PER_WINDOW, SHORTEST_WINDOW / 2);
    /* What a run has passed was read already, and may have been dropped since. */
    if (!news->jumped || span.end - span.start > window)
        span.start = read.start;
    span.start = least(span.start, read.start);
    if (span.end > span.start + window)
        span.end = (span.start + window) / step * step;
    span.end = most(span.end, read.end);
    fetch_chunks(activity, span, &SOON);
}

/* Chunks that touch, or nearly, are fetched together. */
struct batch {
    struct activity *activity;
    const struct fetch_order *order;
    struct span span;
    bool refused;
};

static void batch_flush(struct batch *batch) {
    if (!batch->refused)
        batch->refused = fetch_chunks(batch->activity, batch->span, batch->order) < batch->span.end;
    batch->span = (struct span){0};
}

/* Takes at most a window of the chunk, and returns how much that is. */
static uint64_t batch_add(struct batch *batch, struct span span) {
    span.end = least(span.end, span.start + chunk_window(batch->activity));
    uint64_t gap = excess(span.start / PIECE_BYTES, units_in(batch->span.end, PIECE_BYTES));
    uint64_t joined = excess(span.end, batch->span.start) / PIECE_BYTES;
    if (batch->span.end > 0 && span.start >= batch->span.start && gap <= joined / PIECES_PER_GAP) {
        batch->span.end = most(batch->span.end, span.end);
    } else {
        batch_flush(batch);
        batch->span = span;
    }
    return span.end - span.start;
}

/* Fetches the columns in use from that row group on, and takes what that uses out of `reach`. */
static void fetch_groups(struct activity *activity, uint32_t group, struct reach *reach) {
    const struct footer *footer = activity->entry->footer;
    const struct layout *layout = footer->layout;
    const struct column_scan *columns = &activity->dataset->columns;
    struct batch batch = {.activity = activity, .order = &LATER};
    uint32_t end = (uint32_t)least(
        layout->groups, group + (uint64_t)MAX_CHUNKS_WALKED / most(layout->columns, 1) + 2);
    for (; group < end && reach->groups > 0 && reach->bytes > 0; group++, reach->groups--) {
        /* A row group is taken whole if it can be, or the reach would creep on chunk by chunk. */
        uint64_t limit = most(reach->bytes, CHUNK_WINDOW), bytes = 0;
        for (uint32_t column = 0; column < layout->columns && bytes < limit; column++) {
            uint32_t chunk = group * layout->columns + column;
            if (columns_expect(columns, &footer->marks, layout, chunk))
                bytes += batch_add(&batch, columns_extent(columns, layout, chunk));
        }
        reach->bytes = excess(reach->bytes, bytes);
    }
    batch_flush(&batch);
    if (batch.refused || group < layout->groups)
        reach->bytes = 0;
}

/* Engines ask for columns one after another, each a round trip. A query that has begun with the
 * first few, or with many neighbours, is given as many bytes again, in the first few row groups
 * that it reads. */
static void guess_columns(struct activity *activity, uint32_t reached) {
    const struct footer *footer = activity->entry->footer;
    uint32_t group = reached / footer->layout->columns;
    struct column_scan *columns = &activity->dataset->columns;
    struct column_run guess = columns_guess(columns, footer->layout, reached);
    struct batch batch = {.activity = activity, .order = &SOON};
    uint64_t bytes = 0;
    for (uint32_t column = guess.first; column < guess.end && bytes < CHUNK_WINDOW; column++) {
        uint32_t chunk = group * footer->layout->columns + column;
        struct span span = footer->layout->chunks[chunk];
        if (!footer->marks.chunks[chunk] && span.end > 0)
            bytes += batch_add(&batch, span);
    }
    batch_flush(&batch);
}

/* Whether this file may be fetched ahead. Each one that was, and then was read, allows more. */
static bool predict(struct dataset *dataset, struct activity *activity) {
    if (activity->chunks.predicted || activity->chunks.scanned)
        return true;
    if (dataset->files_predicted >= 1 + dataset->files_scanned / 4 + 4 * dataset->predicted_scanned)
        return false;
    activity->chunks.predicted = true;
    dataset->files_predicted++;
    return true;
}

/* Until its footer says otherwise, a file is taken to be like the one that is being read. */
static void fetch_file(const struct activity *current, struct activity *activity,
                       struct reach *reach) {
    if (activity->dataset != current->dataset || activity->entry->dead)
        return;
    uint64_t size = activity->object.size;
    if (!predict(activity->dataset, activity)) {
        reach->groups = 0;
    } else if (activity->entry->footer) {
        fetch_groups(activity, 0, reach);
    } else if (activity_is_worth_a_guess(activity) || tail_at_hand(activity, excess(size, 1)) > 0) {
        const struct footer *model = current->entry->footer;
        activity_note_guess(activity);
        activity->chunks.first_groups = *reach;
        footer_load(activity);
        reach->groups = (uint32_t)excess(reach->groups, model ? model->layout->groups : UINT32_MAX);
        if (model)
            reach->bytes = excess(reach->bytes, size / most(1, model->layout->columns) *
                                                    model->marks.columns_read);
    }
}

static void fetch_next_files(void *argument) {
    struct activity *current = argument;
    struct cache *cache = current->cache;
    const char *key = current->object.key;
    cache_lock(cache);
    struct reach reach = current->chunks.next_files;
    current->chunks.next_files_queued = false;
    /* A query that has kept to one partition may filter on it, so the others are left alone. */
    const struct dataset *dataset = current->dataset;
    char *prefix = xstrndup(key, dataset->crossed_partitions ? dataset->prefix_length
                                                             : key_folder_length(key));
    cache_unlock(cache);

    struct object files[MAX_NEXT_FILES];
    size_t count =
        cache->hints.following(cache->hints.context, prefix, key, files, COUNT_OF(files));
    for (size_t i = 0; i < count; i++) {
        if (reach.groups > 0 && reach.bytes > 0 &&
            (key_is_parquet(files[i].key) || !key_is_parquet(key))) {
            struct activity *activity = activity_lock(cache, &files[i]);
            fetch_file(current, activity, &reach);
            activity_unlock(activity);
        }
        object_free(&files[i]);
    }
    free(prefix);
    cache_lock(cache);
    activity_unlock(current);
}

/* A long reach moves on in steps, or it would take a request for each row group, however small. */
static uint32_t groups_ahead(const struct column_scan *columns, uint32_t group) {
    uint32_t step = 1;
    while (2 * step * STEPS_PER_REACH <= columns->depth)
        step *= 2;
    return columns->depth + 1 - (group + columns->depth + 1) % step;
}

void chunks_fetch_ahead(struct activity *activity, uint32_t reached) {
    struct cache *cache = activity->cache;
    struct dataset *dataset = activity->dataset;
    if (!activity->entry->footer || (!activity->knows_footer && activity->copied))
        return;
    guess_columns(activity, reached);
    if (columns_unsettled(&dataset->columns, activity->entry->footer->layout))
        return;
    uint32_t group = reached / activity->entry->footer->layout->columns;
    struct reach reach = {groups_ahead(&dataset->columns, group),
                          SCAN_WINDOW / (CHUNK_WINDOW / chunk_window(activity))};
    fetch_groups(activity, group, &reach);
    /* In a plain folder, a query may well be about this one file. */
    if (dataset->files_scanned < 2 && !(activity->in_table && activity->partition))
        reach.groups = (uint32_t)least(reach.groups, 1);
    if (reach.groups == 0 || reach.bytes == 0 || cache->closing ||
        columns_in_use(&dataset->columns) == 0)
        return;
    activity->chunks.next_files = reach;
    if (activity->chunks.next_files_queued)
        return;
    activity->chunks.next_files_queued = true;
    pool_submit(cache->planner, fetch_next_files, activity_hold(activity));
}

void chunks_note_footer(struct activity *activity) {
    struct span *reads = activity->chunks.early_reads;
    size_t count = activity->chunks.early_read_count;
    struct reach reach = activity->chunks.first_groups;
    activity->chunks.early_reads = NULL;
    activity->chunks.early_read_count = 0;
    activity->chunks.first_groups = (struct reach){0};
    for (size_t i = 0; i < count && activity->entry->footer; i++) {
        struct span read = reads[i];
        struct column_news news = chunks_observe(activity, read);
        const struct block *block =
            block_find(activity->cache, activity->entry, read.start / BLOCK_BYTES);
        bool cold = i < EARLY_READS_FETCHING &&
                    (!block || (block->downloaded & piece_bit(read.start / PIECE_BYTES)));
        if (cold && news.chunk != NO_CHUNK)
            chunks_fetch_current(activity, read, &news);
        if (cold && news.progress)
            chunks_fetch_ahead(activity, news.reached);
    }
    free(reads);
    if (activity->entry->footer)
        fetch_groups(activity, 0, &reach);
}
