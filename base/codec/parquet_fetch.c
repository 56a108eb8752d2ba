#include "base/codec/parquet_fetch.h"

#include "base/mem.h"

#include <stdlib.h>
#include <string.h>

enum {
    WHOLE_FILE = 1 << 20, /* a file up to this size costs one read */
    TAIL = 128 << 10,
    WINDOW = 4 << 20,
    SMALL_CHUNK = 1 << 20,
    CHEAP_GAP = 256 << 10, /* reading this much costs less than another request */
    AHEAD_BYTES = 8 << 20,
};

static const uint8_t *bytes_within(const struct parquet_range *range, uint64_t offset,
                                   uint64_t length) {
    if (!range->bytes || offset < range->offset || offset + length > range->offset + range->length)
        return NULL;
    return (const uint8_t *)range->bytes + (offset - range->offset);
}

static int read_ranges(struct parquet_fetcher *fetcher, const struct parquet_range *ranges,
                       size_t count, struct err *err) {
    return count ? fetcher->input.read(fetcher->input.context, ranges, count, err) : 0;
}

static int read_tail(struct parquet_fetcher *fetcher, size_t length, struct err *err) {
    struct parquet_range old = fetcher->tail;
    uint8_t *bytes = xmalloc(length + 1);
    struct parquet_range missing = {fetcher->input.size - length, length - old.length, bytes};
    if (old.length)
        memcpy(bytes + missing.length, old.bytes, old.length);
    free(old.bytes);
    fetcher->tail = (struct parquet_range){missing.offset, length, bytes};
    return read_ranges(fetcher, &missing, missing.length ? 1 : 0, err);
}

int fetch_footer(struct parquet_fetcher *fetcher, struct parquet_footer *out, struct err *err) {
    uint64_t size = fetcher->input.size;
    struct parquet_range *tail = &fetcher->tail;
    size_t length = 0;
    if (read_tail(fetcher, size <= WHOLE_FILE ? size : TAIL, err) < 0)
        return -1;
    const uint8_t *last =
        size < PARQUET_TAIL_SIZE ? NULL : bytes_within(tail, size - PARQUET_TAIL_SIZE, 0);
    if (parquet_footer_length(last, size, &length, err) < 0)
        return -1;
    size_t needed = length + PARQUET_TAIL_SIZE;
    if (needed > tail->length && read_tail(fetcher, needed, err) < 0)
        return -1;
    int rc = parquet_footer_parse(out, bytes_within(tail, size - needed, 0), length, size, err);
    if (needed == tail->length) {
        free(tail->bytes);
        *tail = (struct parquet_range){0};
    }
    return rc;
}

static void drop_ahead(struct parquet_fetcher *fetcher) {
    for (size_t i = 0; i < fetcher->ahead_count; i++)
        free(fetcher->ahead[i].bytes);
    free(fetcher->ahead);
    fetcher->ahead = NULL;
    fetcher->ahead_count = 0;
}

static int by_offset(const void *a, const void *b) {
    const struct parquet_range *left = a, *right = b;
    return (left->offset > right->offset) - (left->offset < right->offset);
}

/* Adds a range to the plan, joined to the last if it is near. Returns how much the plan grew. */
static size_t plan_range(struct parquet_fetcher *fetcher, const struct parquet_range *range) {
    if (fetcher->ahead_count > 0) {
        struct parquet_range *last = &fetcher->ahead[fetcher->ahead_count - 1];
        uint64_t last_end = last->offset + last->length, end = range->offset + range->length;
        if (range->offset >= last->offset && range->offset <= last_end + CHEAP_GAP) {
            size_t growth = end > last_end ? end - last_end : 0;
            last->length += growth;
            return growth;
        }
    }
    *ARRAY_ADD(fetcher->ahead, fetcher->ahead_count) = *range;
    return range->length;
}

static size_t plan_row_group(struct parquet_fetcher *fetcher, const struct parquet_row_group *group,
                             const uint32_t *leaves, size_t leaf_count) {
    struct parquet_range *wanted = xcalloc(leaf_count + 1, sizeof *wanted);
    size_t count = 0, growth = 0;
    for (size_t i = 0; i < leaf_count && group->rows > 0; i++) {
        const struct parquet_chunk *chunk = &group->chunks[leaves[i]];
        if (chunk->length > 0 && chunk->length <= SMALL_CHUNK &&
            !bytes_within(&fetcher->tail, chunk->offset, chunk->length))
            wanted[count++] = (struct parquet_range){chunk->offset, chunk->length, NULL};
    }
    qsort(wanted, count, sizeof *wanted, by_offset);
    for (size_t i = 0; i < count; i++)
        growth += plan_range(fetcher, &wanted[i]);
    free(wanted);
    return growth;
}

int fetch_row_group(struct parquet_fetcher *fetcher, const struct parquet_footer *footer,
                    size_t group, const uint32_t *leaves, size_t leaf_count, struct err *err) {
    if (group < fetcher->next_group)
        return 0;
    drop_ahead(fetcher);
    for (size_t planned = 0; planned < AHEAD_BYTES && group < footer->row_group_count; group++)
        planned += plan_row_group(fetcher, &footer->row_groups[group], leaves, leaf_count);
    fetcher->next_group = group;
    if (fetcher->ahead_count > 1)
        qsort(fetcher->ahead, fetcher->ahead_count, sizeof *fetcher->ahead, by_offset);
    for (size_t i = 0; i < fetcher->ahead_count; i++)
        fetcher->ahead[i].bytes = xmalloc(fetcher->ahead[i].length);
    return read_ranges(fetcher, fetcher->ahead, fetcher->ahead_count, err);
}

static const uint8_t *find_ahead(const struct parquet_fetcher *fetcher, uint64_t offset,
                                 size_t length) {
    size_t low = 0, high = fetcher->ahead_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (fetcher->ahead[middle].offset <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? bytes_within(&fetcher->ahead[low - 1], offset, length) : NULL;
}

/* Moves the window to `offset`, and reads only what it does not hold yet. */
static int slide(struct parquet_fetcher *fetcher, struct parquet_range *window, uint64_t offset,
                 size_t length, struct err *err) {
    const uint8_t *held = bytes_within(window, offset, 0);
    size_t kept = held ? window->offset + window->length - offset : 0;
    if (held)
        memmove(window->bytes, held, kept);
    *window = (struct parquet_range){offset, length, xrealloc(window->bytes, length + 1)};
    struct parquet_range missing = {offset + kept, length - kept, (uint8_t *)window->bytes + kept};
    return read_ranges(fetcher, &missing, missing.length ? 1 : 0, err);
}

const uint8_t *fetch_bytes(struct parquet_fetcher *fetcher, struct parquet_range *window,
                           uint64_t offset, size_t length, uint64_t end, struct err *err) {
    const uint8_t *bytes = bytes_within(&fetcher->tail, offset, length);
    if (!bytes)
        bytes = bytes_within(window, offset, length);
    if (!bytes)
        bytes = find_ahead(fetcher, offset, length);
    if (bytes)
        return bytes;
    size_t wide = end - offset < WINDOW ? end - offset : WINDOW;
    if (slide(fetcher, window, offset, length > wide ? length : wide, err) < 0)
        return NULL;
    return window->bytes;
}

void fetcher_free(struct parquet_fetcher *fetcher) {
    drop_ahead(fetcher);
    free(fetcher->tail.bytes);
}
