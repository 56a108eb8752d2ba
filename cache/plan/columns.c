#include "cache/plan/columns.h"

#include "base/mem.h"
#include "cache/cache.h"

#include <stdlib.h>
#include <string.h>

#define KERNEL_WINDOW ((uint64_t)CACHE_KERNEL_REQUEST)
#define FOOTER_GUESS (320 * KIB)
#define SPILL_BYTES (2 * KERNEL_WINDOW)
#define LONG_CHUNK (8 * KERNEL_WINDOW)
enum { ENTERED = 1, HALF_READ = 2 };
enum {
    FIRST_DEPTH = 2,
    MAX_DEPTH = 256,
    HALVE_AT = 8,
    FEWEST_LEADING = 3,
    FEWEST_IN_RUN = 10,
    FEWEST_WIDE = 5,
    MANY_OPEN = 4,
};

void file_marks_init(struct file_marks *marks, const struct layout *layout) {
    *marks = (struct file_marks){
        .chunks = xcalloc((size_t)layout->groups * layout->columns + 1, 1),
        .groups = xcalloc(layout->groups + 1, sizeof(bool)),
        .columns = xcalloc(layout->columns + 1, sizeof(bool)),
    };
}

void file_marks_free(struct file_marks *marks) {
    free(marks->chunks);
    free(marks->groups);
    free(marks->columns);
    *marks = (struct file_marks){0};
}

void column_scan_free(struct column_scan *scan) {
    free(scan->columns);
    *scan = (struct column_scan){0};
}

static bool scan_matches(const struct column_scan *scan, const struct layout *layout) {
    return scan->columns && scan->schema == layout->schema && scan->count == layout->columns;
}

static void scan_restart(struct column_scan *scan, const struct layout *layout) {
    column_scan_free(scan);
    scan->schema = layout->schema;
    scan->count = layout->columns;
    scan->columns = xcalloc(layout->columns + 1, sizeof *scan->columns);
    scan->depth = FIRST_DEPTH;
}

/* A query that takes row groups in turn earns depth, and one that skips them loses it. Threads take
 * them a little out of order, so either neighbour will do. */
static void visit_group(struct column_scan *scan, struct file_marks *marks, uint32_t group) {
    if (marks->groups[group])
        return;
    marks->groups[group] = true;
    scan->second_round |= scan->certain_count > 0;
    if (group == 0 || marks->groups[group - 1] || marks->groups[group + 1])
        scan->depth = (unsigned)least(MAX_DEPTH, scan->depth + scan->depth / 2 + 1);
    else
        scan->depth = scan->depth * 3 / 4;
}

/* After a pause it shows a new query, which gets guesses of its own. */
static void note_new_column(struct column_scan *scan, struct column_use *use) {
    if (scan->paused)
        memset(scan->guessed, 0, sizeof scan->guessed);
    scan->paused = scan->second_round = false;
    use->seen = true;
}

/* Halving lets the columns of a new query overtake those of the last. */
static void count_chunk(struct column_scan *scan, struct column_use *use) {
    if (!use->seen)
        note_new_column(scan, use);
    if (++use->chunks > scan->most_chunks)
        scan->most_chunks = use->chunks;
    use->steady |= use->certain && use->chunks >= 2 && 2 * use->chunks >= scan->most_chunks;
    if (scan->most_chunks < HALVE_AT)
        return;
    scan->most_chunks /= 2;
    for (uint32_t column = 0; column < scan->count; column++) {
        scan->columns[column].chunks /= 2;
        scan->columns[column].steady &= scan->columns[column].chunks > 0;
    }
}

static void mark_column(struct file_marks *marks, uint32_t column) {
    marks->columns_read += !marks->columns[column];
    marks->columns[column] = true;
}

static uint64_t length_of(struct span chunk) {
    return chunk.end - chunk.start;
}

static void mark_chunk(struct column_scan *scan, struct file_marks *marks, uint32_t chunk,
                       uint8_t mark, struct column_news *news) {
    if (marks->chunks[chunk] & mark)
        return;
    uint32_t column = chunk % scan->count;
    if (!marks->chunks[chunk])
        count_chunk(scan, &scan->columns[column]);
    marks->chunks[chunk] |= mark;
    if (marks->chunks[chunk] == (ENTERED | HALF_READ)) {
        scan->certain_count += !scan->columns[column].certain;
        scan->columns[column].certain = true;
    }
    mark_column(marks, column);
    marks->begun = true;
    news->reached = chunk;
    news->progress = true;
    visit_group(scan, marks, chunk / scan->count);
}

/* How far the read starts after the end of a recent one. */
static uint64_t gap_before(const struct file_marks *marks, struct span read) {
    uint64_t gap = UINT64_MAX;
    for (unsigned i = 0; i < least(marks->reads, RECENT_READS); i++)
        if (marks->read_ends[i] <= read.start)
            gap = least(gap, read.start - marks->read_ends[i]);
    return gap;
}

/* The kernel skips pages that it has, so what it reads along need not follow a recent read. */
static bool follows_entered_chunk(const struct file_marks *marks, const struct layout *layout,
                                  uint32_t place, uint64_t offset) {
    while (place-- > 0 && layout->chunks[layout->in_order[place]].end + SPILL_BYTES > offset)
        if (marks->chunks[layout->in_order[place]] & ENTERED)
            return true;
    return false;
}

/* The first chunk that starts inside the read, or NO_CHUNK. Here and below, `place` is that of the
 * first chunk that the read touches. */
static uint32_t starting_chunk(const struct layout *layout, uint32_t place, struct span read) {
    place += layout->chunks[layout->in_order[place]].start < read.start;
    if (place == layout->in_order_count ||
        layout->chunks[layout->in_order[place]].start >= read.end)
        return NO_CHUNK;
    return layout->in_order[place];
}

static uint64_t lead_of(const struct layout *layout, uint32_t chunk, struct span read) {
    return chunk == NO_CHUNK ? UINT64_MAX : layout->chunks[chunk].start - read.start;
}

static uint32_t wanted_chunk(const struct file_marks *marks, const struct layout *layout,
                             uint32_t place, struct span read, uint64_t gap) {
    uint32_t first = layout->in_order[place];
    uint32_t starting = starting_chunk(layout, place, read);
    uint64_t lead = lead_of(layout, starting, read);
    if (gap > 0 && lead < PAGE_BYTES)
        return starting;
    if (marks->chunks[first] & ENTERED)
        return first;
    bool jumped = gap >= SPILL_BYTES && !follows_entered_chunk(marks, layout, place, read.start);
    bool mapped = lead < CACHE_KERNEL_READ_AHEAD / 2 + PAGE_BYTES;
    if (jumped && mapped)
        return starting;
    if (layout->chunks[first].start > read.start)
        return NO_CHUNK;
    return jumped || read.start - layout->chunks[first].start >= SPILL_BYTES ? first : NO_CHUNK;
}

static uint64_t middle(struct span chunk) {
    return chunk.start + length_of(chunk) / 2;
}

/* A query reads a chunk once, so this is the next query. */
static bool reads_again(const struct file_marks *marks, const struct layout *layout, uint32_t place,
                        struct span read) {
    for (; place < layout->in_order_count; place++) {
        uint32_t chunk = layout->in_order[place];
        if (layout->chunks[chunk].start >= read.end)
            break;
        if (span_holds(read, middle(layout->chunks[chunk])) && (marks->chunks[chunk] & HALF_READ))
            return true;
    }
    return false;
}

/* Engines guess the footer's length, and so read the ends of the last chunks along with it. */
static bool is_for_footer(const struct file_marks *marks, const struct layout *layout,
                          uint32_t place, struct span read) {
    uint64_t data_end = layout->chunks[layout->in_order[layout->in_order_count - 1]].end;
    if (marks->begun || read.start + FOOTER_GUESS < data_end)
        return false;
    return read.end > data_end ||
           lead_of(layout, starting_chunk(layout, place, read), read) >= PAGE_BYTES;
}

/* The kernel now has those chunks, so the query's own reads of them will not be seen. */
static void note_passed_over(struct file_marks *marks, const struct layout *layout, uint32_t place,
                             struct span read) {
    for (; place < layout->in_order_count; place++) {
        uint32_t chunk = layout->in_order[place];
        if (span_holds(read, middle(layout->chunks[chunk])))
            mark_column(marks, chunk % layout->columns);
    }
}

/* No read starts deep inside a narrow chunk. It shows as used once the reads have run on past it by
 * more than the kernel would alone. */
static void note_run_through(struct column_scan *scan, struct file_marks *marks,
                             const struct layout *layout, uint32_t place, uint64_t offset) {
    while (place-- > 0 && marks->chunks[layout->in_order[place]] == HALF_READ) {
        uint32_t chunk = layout->in_order[place];
        if (layout->chunks[chunk].end + SPILL_BYTES > offset)
            continue;
        mark_chunk(scan, marks, chunk, ENTERED, &(struct column_news){0});
        scan->columns[chunk % scan->count].steady = true;
    }
}

static bool has_many_open(const struct file_marks *marks, const struct layout *layout,
                          uint32_t chunk) {
    uint32_t first = chunk - chunk % layout->columns, open = 0;
    for (chunk = first; chunk < first + layout->columns; chunk++)
        open += marks->chunks[chunk] == ENTERED && length_of(layout->chunks[chunk]) >= LONG_CHUNK;
    return open >= MANY_OPEN;
}

static void learn_margin(uint32_t *margin, uint64_t seen) {
    *margin = (uint32_t)most(least(seen, KERNEL_WINDOW), *margin - *margin / 8);
}

struct column_news columns_observe(struct column_scan *scan, struct file_marks *marks,
                                   const struct layout *layout, struct span read,
                                   bool knows_footer) {
    struct column_news news = {.chunk = NO_CHUNK};
    uint32_t place = layout_seek(layout, read.start);
    if (place == layout->in_order_count)
        return news;
    if (is_for_footer(marks, layout, place, read)) {
        note_passed_over(marks, layout, place, read);
        return news;
    }
    if (!scan_matches(scan, layout))
        scan_restart(scan, layout);
    if (reads_again(marks, layout, place, read)) {
        file_marks_free(marks);
        file_marks_init(marks, layout);
    }
    uint64_t gap = read.start == 0 && !knows_footer ? 0 : gap_before(marks, read);
    marks->read_ends[marks->reads++ % RECENT_READS] = read.end;

    note_run_through(scan, marks, layout, place, read.start);
    news.chunk = wanted_chunk(marks, layout, place, read, gap);
    if (news.chunk != NO_CHUNK) {
        if (span_holds(read, layout->chunks[news.chunk].start))
            learn_margin(&scan->columns[news.chunk % scan->count].before,
                         layout->chunks[news.chunk].start - read.start);
        news.jumped = gap > 0 && !(marks->chunks[news.chunk] & ENTERED);
        mark_chunk(scan, marks, news.chunk, ENTERED, &news);
        if (news.jumped && !scan->interleaves)
            scan->interleaves = has_many_open(marks, layout, news.chunk);
    }
    for (; place < layout->in_order_count; place++) {
        uint32_t chunk = layout->in_order[place];
        struct span span = layout->chunks[chunk];
        if (span.start >= read.end)
            break;
        if (span_holds(read, middle(span)))
            mark_chunk(scan, marks, chunk, HALF_READ, &news);
        if (span_holds(read, span.end - 1) && (marks->chunks[chunk] & ENTERED))
            learn_margin(&scan->columns[chunk % scan->count].after, read.end - span.end);
    }
    return news;
}

/* A small neighbour that the kernel nearly always reads along counts too: the engine may be using
 * it unseen, and it would be downloaded either way. Threads that begin row groups together put the
 * first columns ahead of the rest for a while, so a steady column may lag by more. */
static bool column_in_use(const struct column_scan *scan, uint32_t column) {
    const struct column_use *use = &scan->columns[column];
    return use->chunks >= (use->certain ? 1 : 2) &&
           (use->steady ? 4 : 2) * use->chunks >= scan->most_chunks;
}

uint32_t columns_in_use(const struct column_scan *scan) {
    uint32_t count = 0;
    for (uint32_t column = 0; column < scan->count; column++)
        count += column_in_use(scan, column);
    return count;
}

bool columns_expect(const struct column_scan *scan, const struct file_marks *marks,
                    const struct layout *layout, uint32_t chunk) {
    return scan_matches(scan, layout) && !marks->chunks[chunk] && layout->chunks[chunk].end > 0 &&
           column_in_use(scan, chunk % scan->count);
}

struct span columns_extent(const struct column_scan *scan, const struct layout *layout,
                           uint32_t chunk) {
    const struct column_use *use = &scan->columns[chunk % scan->count];
    struct span span = layout->chunks[chunk];
    /* `after` misses the spill that comes in later reads. A long chunk can afford a window. */
    uint64_t after = length_of(span) >= LONG_CHUNK ? KERNEL_WINDOW : use->after;
    return (struct span){excess(span.start, use->before), span.end + after};
}

/* Whether the query has read the first few columns, up to `end`. Now and then a short chunk is read
 * unseen, along with the one before it. */
static bool leads_up_to(const struct column_scan *scan, const struct span *chunks, uint32_t end) {
    for (uint32_t column = 0, unseen = 0; column < end; column++)
        if (scan->columns[column].chunks == 0 &&
            (length_of(chunks[column]) >= SPILL_BYTES || 3 * ++unseen > column + 1))
            return false;
    return end >= FEWEST_LEADING;
}

/* The columns around this one that were all read. Empty unless they are many, and more than one
 * chunk and its spill. */
static struct column_run long_run(const struct column_scan *scan, const struct span *chunks,
                                  uint32_t column) {
    struct column_run run = {column + 1, column + 1};
    while (run.end < scan->count && scan->columns[run.end].chunks > 0)
        run.end++;
    while (run.first > 0 && scan->columns[run.first - 1].chunks > 0)
        run.first--;
    uint64_t bytes = 0, longest = 0;
    for (column = run.first; column < run.end; column++) {
        bytes += length_of(chunks[column]);
        longest = most(longest, length_of(chunks[column]));
    }
    uint32_t fewest = bytes > longest + LONG_CHUNK ? FEWEST_WIDE : FEWEST_IN_RUN;
    bool is_long = run.end - run.first >= fewest && bytes > longest + SPILL_BYTES;
    return is_long ? run : (struct column_run){0};
}

static uint32_t end_of_use(const struct column_scan *scan) {
    uint32_t end = scan->count;
    while (end > 0 && scan->columns[end - 1].chunks == 0)
        end--;
    return end;
}

/* The column up to which there are about twice the bytes of the run. */
static uint32_t twice_the_bytes(const struct span *chunks, uint32_t count, struct column_run run) {
    uint64_t bytes = 0, allowed = 0;
    uint32_t column = run.first;
    for (; column < count; column++) {
        bytes += length_of(chunks[column]);
        if (column < run.end)
            allowed = 2 * bytes + bytes / 4;
        else if (bytes > allowed)
            break;
    }
    return column;
}

static bool may_guess_in(struct column_scan *scan, uintptr_t group) {
    for (size_t i = 0; i < GUESSED_GROUPS; i++) {
        if (!scan->guessed[i])
            scan->guessed[i] = group;
        if (scan->guessed[i] == group)
            return true;
    }
    return false;
}

struct column_run columns_guess(struct column_scan *scan, const struct layout *layout,
                                uint32_t chunk) {
    if (!scan_matches(scan, layout))
        return (struct column_run){0};
    const struct span *chunks = &layout->chunks[chunk - chunk % scan->count];
    struct column_run run = {0, end_of_use(scan)};
    if (scan->certain_count < FEWEST_LEADING || !leads_up_to(scan, chunks, run.end))
        run = long_run(scan, chunks, chunk % scan->count);
    if (run.end == 0 || !may_guess_in(scan, (uintptr_t)chunks))
        return scan->second_round ? (struct column_run){0} : run;
    uint32_t *guess = &scan->columns[run.first].guess;
    uint32_t end = twice_the_bytes(chunks, scan->count, run);
    if (run.end >= *guess || end == scan->count)
        *guess = end;
    return (struct column_run){run.first, *guess};
}

bool columns_unsettled(const struct column_scan *scan, const struct layout *layout) {
    if (scan->second_round || !scan_matches(scan, layout))
        return false;
    uint32_t end = end_of_use(scan);
    return end < scan->count && (scan->guessed[0] || leads_up_to(scan, layout->chunks, end));
}
