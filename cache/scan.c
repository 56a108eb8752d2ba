#include "cache/scan.h"

#include "base/mem.h"
#include "base/text.h"
#include "cache/fetch.h"
#include "cache/footers.h"
#include "cache/index.h"
#include "cache/usage.h"

#include <stdlib.h>

#define SCAN_WINDOW (48 * MIB)
/* A longer chunk is fetched as it is read, this far ahead. */
#define CHUNK_WINDOW (16 * MIB)
#define CHUNK_STEP (4 * MIB)
/* In a file this small, reads of the footer and of data cannot be told apart. */
#define TINY_PARQUET (384 * KIB)
enum { MAX_NEXT_FILES = 32, MAX_CHUNKS_WALKED = 1 << 14 };
/* A gap costs less than a second request if it is one in so many of the pieces. */
enum { PIECES_PER_GAP = 24 };

/* What a reader is about to ask for comes sooner in several parts. */
static const struct fetch_order SOON = {FETCH_AHEAD, 2 * MIB, NULL};
static const struct fetch_order LATER = {FETCH_AHEAD, LARGEST_REQUEST, NULL};

struct column_news scan_observe(struct usage *usage, struct span read) {
    struct footer *footer = usage->entry->footer;
    struct area *area = usage->area;
    if (!footer) {
        if (usage->early_read_count < EARLY_READS)
            usage->early_reads[usage->early_read_count++] = read;
        return (struct column_news){.chunk = NO_CHUNK};
    }
    if (usage->object.size <= TINY_PARQUET)
        usage_note_data(usage);
    struct column_news news =
        columns_observe(&area->columns, &footer->marks, footer->layout, read, usage->knows_footer);
    if (!news.progress)
        return news;
    usage_note_data(usage);
    if (!usage->scanned) {
        usage->scanned = true;
        area->files_scanned++;
        area->foreseen_scanned += usage->foreseen;
        usage->foreseen = false;
    }
    /* Recent files count for more than earlier ones. */
    if (area->files_scanned >= MAX_NEXT_FILES) {
        area->files_scanned /= 2;
        area->files_foreseen /= 2;
        area->foreseen_scanned /= 2;
    }
    return news;
}

struct span scan_rest_of_chunk(const struct usage *usage, struct span read,
                               const struct column_news *news) {
    const struct footer *footer = usage->entry->footer;
    if (!footer)
        return (struct span){0};
    return (struct span){read.end,
                         columns_extent(&usage->area->columns, footer->layout, news->chunk).end};
}

void scan_fetch_chunk(struct cache *cache, struct usage *usage, struct span read,
                      const struct column_news *news) {
    const struct footer *footer = usage->entry->footer;
    if (!footer)
        return;
    struct span span = columns_extent(&usage->area->columns, footer->layout, news->chunk);
    /* What a run has passed was read already, and may have been dropped since. */
    if (!news->jumped || span.end - span.start > CHUNK_WINDOW)
        span.start = read.start;
    span.start = least(span.start, read.start);
    if (span.end > span.start + CHUNK_WINDOW)
        span.end = (span.start + CHUNK_WINDOW) / CHUNK_STEP * CHUNK_STEP;
    span.end = most(span.end, read.end);
    fetch_span(cache, usage, span, &SOON);
}

/* Chunks that touch, or nearly, are fetched together. */
struct batch {
    struct cache *cache;
    struct usage *usage;
    const struct fetch_order *order;
    struct span span;
    bool refused;
};

static void batch_flush(struct batch *batch) {
    if (!batch->refused)
        batch->refused =
            fetch_span(batch->cache, batch->usage, batch->span, batch->order) < batch->span.end;
    batch->span = (struct span){0};
}

static void batch_add(struct batch *batch, struct span span) {
    uint64_t gap = excess(span.start / PIECE_BYTES, units_in(batch->span.end, PIECE_BYTES));
    uint64_t joined = excess(span.end, batch->span.start) / PIECE_BYTES;
    if (batch->span.end > 0 && span.start >= batch->span.start && gap <= joined / PIECES_PER_GAP) {
        batch->span.end = most(batch->span.end, span.end);
        return;
    }
    batch_flush(batch);
    batch->span = span;
}

/* Fetches the columns in use from that row group on, and takes what that uses out of `reach`. */
static void fetch_groups(struct cache *cache, struct usage *usage, uint32_t group,
                         struct reach *reach) {
    const struct footer *footer = usage->entry->footer;
    const struct layout *layout = footer->layout;
    const struct column_scan *columns = &usage->area->columns;
    struct batch batch = {.cache = cache, .usage = usage, .order = &LATER};
    uint32_t end = (uint32_t)least(
        layout->groups, group + (uint64_t)MAX_CHUNKS_WALKED / most(layout->columns, 1) + 2);
    for (; group < end && reach->groups > 0 && reach->bytes > 0; group++, reach->groups--) {
        /* A row group is taken whole if it can be, or the reach would creep on chunk by chunk. */
        uint64_t limit = most(reach->bytes, CHUNK_WINDOW), bytes = 0;
        for (uint32_t column = 0; column < layout->columns && bytes < limit; column++) {
            uint32_t chunk = group * layout->columns + column;
            if (!columns_expect(columns, &footer->marks, layout, chunk))
                continue;
            struct span span = columns_extent(columns, layout, chunk);
            span.end = least(span.end, span.start + CHUNK_WINDOW);
            bytes += span.end - span.start;
            batch_add(&batch, span);
        }
        reach->bytes = excess(reach->bytes, bytes);
    }
    batch_flush(&batch);
    if (batch.refused || group < layout->groups)
        reach->bytes = 0;
}

/* Engines ask for columns one after another, each a round trip. A query that has begun with the
 * first few is given as many bytes again, in the first few row groups that it reads. */
static void guess_columns(struct cache *cache, struct usage *usage, uint32_t group) {
    const struct footer *footer = usage->entry->footer;
    struct column_scan *columns = &usage->area->columns;
    uint32_t guess = columns_guess(columns, footer->layout, group);
    struct batch batch = {.cache = cache, .usage = usage, .order = &SOON};
    uint64_t bytes = 0;
    for (uint32_t column = 0; column < guess && bytes < CHUNK_WINDOW; column++) {
        uint32_t chunk = group * footer->layout->columns + column;
        struct span span = footer->layout->chunks[chunk];
        if (footer->marks.chunks[chunk] || span.end == 0)
            continue;
        span.end = least(span.end, span.start + CHUNK_WINDOW);
        bytes += span.end - span.start;
        batch_add(&batch, span);
    }
    batch_flush(&batch);
}

/* Files that were fetched ahead and then read earn the right to fetch more. */
static bool foresee(struct area *area, struct usage *usage) {
    if (usage->foreseen || usage->scanned)
        return true;
    if (area->files_foreseen >= 1 + area->files_scanned / 4 + 4 * area->foreseen_scanned)
        return false;
    usage->foreseen = true;
    area->files_foreseen++;
    return true;
}

/* Until its footer says otherwise, a file is taken to be like the one that is being read. */
static void fetch_file(struct cache *cache, const struct usage *current, struct usage *usage,
                       struct reach *reach) {
    if (usage->area != current->area || usage->entry->dead)
        return;
    if (!foresee(usage->area, usage)) {
        reach->groups = 0;
    } else if (usage->entry->footer) {
        fetch_groups(cache, usage, 0, reach);
    } else {
        const struct footer *model = current->entry->footer;
        usage->first_groups = *reach;
        footer_load(cache, usage);
        reach->groups = (uint32_t)excess(reach->groups, model ? model->layout->groups : UINT32_MAX);
        if (model)
            reach->bytes =
                excess(reach->bytes, usage->object.size / most(1, model->layout->columns) *
                                         model->marks.columns_read);
    }
}

struct next_files_job {
    struct cache *cache;
    struct usage *usage;
};

static void fetch_next_files(void *argument) {
    struct next_files_job job = *(struct next_files_job *)argument;
    struct cache *cache = job.cache;
    const char *key = job.usage->object.key;
    free(argument);

    cache_lock(cache);
    struct reach reach = job.usage->next_files;
    job.usage->next_files_queued = false;
    /* A query that has kept to one partition may have been told to. */
    const struct area *area = job.usage->area;
    char *prefix =
        xstrndup(key, area->crossed_partitions ? area->prefix_length : key_folder_length(key));
    cache_unlock(cache);

    struct object files[MAX_NEXT_FILES];
    size_t count =
        cache->hints.following(cache->hints.context, prefix, key, files, COUNT_OF(files));
    for (size_t i = 0; i < count; i++) {
        if (reach.groups > 0 && reach.bytes > 0 &&
            (key_is_parquet(files[i].key) || !key_is_parquet(key))) {
            struct usage *usage = usage_acquire(cache, &files[i]);
            cache_lock(cache);
            fetch_file(cache, job.usage, usage, &reach);
            usage_release(cache, usage);
            cache_unlock(cache);
        }
        object_free(&files[i]);
    }
    free(prefix);
    cache_lock(cache);
    usage_release(cache, job.usage);
    cache_unlock(cache);
}

void scan_fetch_ahead(struct cache *cache, struct usage *usage, uint32_t group) {
    struct area *area = usage->area;
    if (!usage->entry->footer || (!usage->knows_footer && usage->copied))
        return;
    guess_columns(cache, usage, group);
    if (columns_unsettled(&area->columns, usage->entry->footer->layout))
        return;
    struct reach reach = {area->columns.depth + 1, SCAN_WINDOW};
    fetch_groups(cache, usage, group, &reach);
    /* In a plain folder, a query may well be about this one file. */
    if (area->files_scanned < 2 && !(usage->in_table && usage->partition))
        reach.groups = (uint32_t)least(reach.groups, 1);
    if (reach.groups == 0 || reach.bytes == 0 || !cache->hints.following || cache->closing ||
        columns_in_use(&area->columns) == 0)
        return;
    usage->next_files = reach;
    if (usage->next_files_queued)
        return;
    usage->next_files_queued = true;
    struct next_files_job *job = xmalloc(sizeof *job);
    *job = (struct next_files_job){cache, usage_hold(cache, usage)};
    pool_submit(cache->planner, fetch_next_files, job);
}

void scan_note_footer(struct cache *cache, struct usage *usage) {
    unsigned count = usage->early_read_count;
    struct reach reach = usage->first_groups;
    usage->early_read_count = 0;
    usage->first_groups = (struct reach){0};
    if (!usage->entry->footer)
        return;
    for (unsigned i = 0; i < count; i++) {
        struct span read = usage->early_reads[i];
        struct column_news news = scan_observe(usage, read);
        const struct block *block = block_find(cache, usage->entry, read.start / BLOCK_BYTES);
        bool cold = !block || (block->downloaded & piece_bit(read.start / PIECE_BYTES));
        if (cold && news.chunk != NO_CHUNK)
            scan_fetch_chunk(cache, usage, read, &news);
        if (cold && news.progress)
            scan_fetch_ahead(cache, usage, news.group);
    }
    fetch_groups(cache, usage, 0, &reach);
}
