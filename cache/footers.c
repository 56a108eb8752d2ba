#include "cache/footers.h"

#include "base/mem.h"
#include "base/text.h"
#include "cache/fetch.h"
#include "cache/state.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* A file with a longer footer is read as bytes. */
#define LONGEST_FOOTER (8 * MIB)
#define FOOTER_STORE_BYTES (12 * MIB) /* and an eighth of the memory tier */
#define GUESSED_BYTES (32 * MIB)      /* with so many under way, no footer is loaded on a guess */
enum { MAX_FOOTERS = 1 << 16 };

void footers_init(struct cache *cache) {
    policy_init(&cache->footers, CACHE_LRU, FOOTER_STORE_BYTES + cache->options.memory_size / 8,
                MAX_FOOTERS);
}

static void drop_oldest(struct cache *cache, const struct footer *spared) {
    struct policy_node *node = policy_victim(&cache->footers, spared ? &spared->node : NULL);
    footer_drop(cache, CONTAINER_OF(node, struct footer, node)->entry);
}

void footers_free(struct cache *cache) {
    while (cache->footers.count > 0)
        drop_oldest(cache, NULL);
}

bool key_is_parquet(const char *key) {
    const char *extension = strrchr(key_name(key), '.');
    return extension && (strcasecmp(extension, ".parquet") == 0 ||
                         strcasecmp(extension, ".parq") == 0 || strcasecmp(extension, ".pq") == 0);
}

struct piece *footer_piece(const struct entry *entry, uint64_t piece) {
    const struct footer *footer = entry->footer;
    if (!footer || piece - footer->first_piece >= footer->piece_count)
        return NULL;
    return footer->pieces[piece - footer->first_piece];
}

void footer_touch(struct cache *cache, struct entry *entry) {
    if (entry->footer)
        policy_touch(&cache->footers, &entry->footer->node);
}

void footer_drop(struct cache *cache, struct entry *entry) {
    struct footer *footer = entry->footer;
    if (!footer)
        return;
    policy_remove(&cache->footers, &footer->node);
    for (size_t i = 0; i < footer->piece_count; i++)
        piece_release(footer->pieces[i]);
    file_marks_free(&footer->marks);
    free(footer->pages_read);
    layout_free(footer->layout);
    free(footer);
    entry->footer = NULL;
    entry_note_loss(cache, entry);
}

/* With no caching at all, only the layout is kept, which is needed to fetch by column. */
static bool keeps_bytes(const struct cache *cache) {
    return cache->options.populate != POPULATE_NEVER &&
           (cache->options.memory_size > 0 || cache->options.disk_size > 0);
}

/* Takes the layout. Some engines read the last 64 KiB, whatever the footer's length. */
static void keep(const struct read *read, struct layout *layout, uint64_t start) {
    struct cache *cache = read->activity->cache;
    struct entry *entry = read->activity->entry;
    uint64_t first =
        most(read->first, least(start, excess(read->span.end, PIECE_BYTES)) / PIECE_BYTES);
    first += read->slots[first - read->first].piece->gaps != 0;
    size_t count = keeps_bytes(cache) ? read->first + read->count - first : 0;
    struct footer *footer = xcalloc(1, sizeof *footer + count * sizeof(struct piece *));
    footer->entry = entry;
    footer->layout = layout;
    footer->start = start;
    footer->first_piece = first;
    footer->piece_count = count;
    file_marks_init(&footer->marks, layout);
    size_t map_bytes = units_in(read->span.end, PIECE_BYTES) * sizeof *footer->pages_read;
    footer->pages_read = xcalloc(map_bytes, 1);
    uint64_t weight = sizeof *footer + layout->footprint + layout->in_order_count + map_bytes;
    for (size_t i = 0; i < count; i++) {
        footer->pieces[i] = piece_share(read->slots[first - read->first + i].piece);
        weight += piece_footprint(footer->pieces[i]->length);
    }
    entry->footer = footer;
    policy_put(&cache->footers, &footer->node, (uint32_t)weight);
    while (cache->footers.count > 1 && policy_overfull(&cache->footers))
        drop_oldest(cache, footer);
}

static struct layout *parse(const struct read *read, struct span span) {
    void *bytes = xmalloc(span.end - span.start + 1);
    read_copy(read, span, bytes);
    struct parquet_footer parsed;
    struct err err;
    int rc = parquet_footer_parse(&parsed, bytes, span.end - span.start, read->span.end, &err);
    free(bytes);
    if (rc < 0)
        return NULL;
    struct layout *layout = layout_new(&parsed);
    parquet_footer_free(&parsed);
    return layout;
}

/* Where the footer lies, by the last bytes of the read; empty if this is no Parquet file. */
static struct span locate(const struct read *read) {
    uint64_t size = read->span.end;
    unsigned char tail[PARQUET_TAIL_SIZE];
    size_t length;
    struct err err;
    if (size - read->first * PIECE_BYTES < sizeof tail)
        return (struct span){0};
    read_copy(read, (struct span){size - sizeof tail, size}, tail);
    if (parquet_footer_length(tail, size, &length, &err) < 0 || length > LONGEST_FOOTER)
        return (struct span){0};
    return (struct span){size - sizeof tail - length, size - sizeof tail};
}

static void read_tail(struct activity *activity, uint64_t start);

static void examine_tail(void *argument) {
    struct read *read = argument;
    struct cache *cache = read->activity->cache;
    struct activity *activity = read->activity;
    struct span span = read->err ? (struct span){0} : locate(read);
    bool found = span.start < span.end;
    bool whole = span.start >= read->first * PIECE_BYTES;
    struct layout *layout = found && whole ? parse(read, span) : NULL;

    cache_lock(cache);
    if (found)
        activity->dataset->footer_length = span.end - span.start;
    if (found && !whole) {
        read_tail(activity, span.start);
    } else {
        activity->footer_state = layout ? FOOTER_SEEN : read->err ? FOOTER_UNTRIED : FOOTER_INVALID;
        if (layout && !activity->entry->forgotten)
            keep(read, layout, span.start);
        else
            layout_free(layout);
        chunks_note_footer(activity);
        pthread_cond_broadcast(&cache->changed);
    }
    read_free(read);
    cache_unlock(cache);
}

static void tail_arrived(struct read *read) {
    pool_submit(read->activity->cache->io, examine_tail, read);
}

static void read_tail(struct activity *activity, uint64_t start) {
    struct read *read =
        read_new(activity, (struct span){start, activity->object.size}, tail_arrived);
    read_gather(read);
    read_request(read);
    pool_submit(activity->cache->io, read_run, read);
}

/* The files of a table have footers of much the same length. For the first, a larger file is likely
 * to have a longer one, but that is not worth the bytes if nobody has opened it. */
static uint64_t guess_start(const struct activity *activity) {
    uint64_t size = activity->object.size;
    uint64_t seen = activity->dataset->footer_length;
    uint64_t tail = activity->dataset->tail_length;
    uint64_t likely = activity->opens > 0 ? size / 64 : 0;
    uint64_t length = seen ? most(seen + seen / 4, tail ? tail : PIECE_BYTES)
                           : least(most(likely, 2 * PIECE_BYTES), MIB);
    return size <= length + 2 * PIECE_BYTES ? 0 : size - length;
}

static bool can_load(const struct activity *activity) {
    return !activity->entry->footer && !activity->entry->forgotten && !activity->cache->closing &&
           activity->object.size > PARQUET_TAIL_SIZE && activity->footer_state != FOOTER_LOADING &&
           activity->footer_state != FOOTER_INVALID;
}

void footer_load(struct activity *activity) {
    if (!can_load(activity))
        return;
    activity->footer_state = FOOTER_LOADING;
    uint64_t guess = guess_start(activity);
    uint64_t cached = tail_at_hand(activity, guess);
    /* A tail that is cached tells the length, so nothing is downloaded on a guess. */
    read_tail(activity, cached >= PARQUET_TAIL_SIZE ? activity->object.size - cached : guess);
}

enum footer_guess footer_load_on_guess(struct cache *cache, const struct object *file) {
    struct activity *activity = activity_lock(cache, file);
    enum footer_guess outcome = GUESS_NEEDLESS;
    if (cache->incoming_bytes >= GUESSED_BYTES) {
        outcome = GUESS_NO_ROOM;
    } else if (activity_is_worth_a_guess(activity)) {
        footer_load(activity);
        activity_note_guess(activity);
        outcome = GUESS_LOADING;
    }
    activity_unlock(activity);
    return outcome;
}

void footer_expect(const struct read *read) {
    struct activity *activity = read->activity;
    footer_touch(read->activity->cache, activity->entry);
    if (activity->reads == 1 && read->span.end == activity->object.size)
        activity->dataset->tail_length = least(read->span.end - read->span.start, PIECE_BYTES);
    if (!can_load(activity) ||
        !(activity->footer_state == FOOTER_SEEN || key_is_parquet(activity->object.key)))
        return;
    if (read->missed || piece_is_at_hand(activity, (activity->object.size - 1) / PIECE_BYTES))
        footer_load(activity);
}

void footer_recognise(const struct read *read) {
    struct activity *activity = read->activity;
    if (read->span.end < activity->object.size || activity->footer_state != FOOTER_UNTRIED ||
        key_is_parquet(activity->object.key))
        return;
    if (locate(read).end > 0)
        footer_load(activity);
}
