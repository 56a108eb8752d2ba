#include "cache/plan/streams.h"

#include <stddef.h>

/* The kernel's requests overtake each other by a few of its windows. */
#define REORDER_BYTES (512 * KIB)
/* The kernel's own read-ahead makes a short run of any large read. That is no sign of a reader that
 * means to go on, unless it is at the start of the file or is made of many small reads. */
#define SHORTEST_RUN (128 * KIB)
#define RUN_FROM_INSIDE (512 * KIB)
#define SURE_RUN (4 * MIB)
/* What is wasted at the end of a run this long does not matter. */
#define LONG_RUN (256 * MIB)
/* Parallel ranges bring about this much in the time that one miss takes. */
#define BYTES_PER_MISS (16 * MIB)
/* Waiting for this many misses costs a dense reader half a second, and keeps sparse reads small. */
enum { DENSE_MISSES = 64, FEWEST_MISSES = 8 };
enum { ABANDONED_AFTER_READS = 24, MANY_READS = 6, GAIN = 4 };

static bool continues(const struct stream *stream, struct span read) {
    return stream->bytes > 0 && read.start <= stream->span.end + REORDER_BYTES &&
           read.end + REORDER_BYTES >= stream->span.end;
}

static bool left_unread(const struct stream *stream) {
    return stream->fetched > stream->span.end;
}

static void learn_from_abandoned(struct streams *streams) {
    for (struct stream *stream = streams->items; stream < streams->items + STREAM_COUNT; stream++) {
        if (left_unread(stream) && streams->reads - stream->last_read > ABANDONED_AFTER_READS) {
            streams->usual_length = stream->bytes;
            stream->fetched = 0;
        }
    }
}

/* The oldest, where stray reads age faster than runs, so that they do not push those out. */
static struct stream *least_valued(struct streams *streams) {
    struct stream *found = streams->items;
    uint64_t found_age = 0;
    for (struct stream *stream = streams->items; stream < streams->items + STREAM_COUNT; stream++) {
        uint64_t age = streams->reads - stream->last_read;
        if (stream->bytes < RUN_FROM_INSIDE)
            age *= 16;
        if (stream->bytes == 0)
            return stream;
        if (age > found_age) {
            found = stream;
            found_age = age;
        }
    }
    return found;
}

struct stream *streams_observe(struct streams *streams, struct span read) {
    streams->reads++;
    struct stream *found = NULL;
    for (struct stream *stream = streams->items; stream < streams->items + STREAM_COUNT; stream++)
        if (continues(stream, read) && (!found || stream->last_read > found->last_read))
            found = stream;
    if (!found) {
        learn_from_abandoned(streams);
        found = least_valued(streams);
        *found = (struct stream){.span = read};
    }
    found->span.start = least(found->span.start, read.start);
    found->span.end = most(found->span.end, read.end);
    found->bytes += read.end - read.start;
    found->reads++;
    found->last_read = streams->reads;
    return found;
}

uint64_t stream_window(const struct streams *streams, const struct stream *stream) {
    uint64_t length = stream->span.end - stream->span.start;
    uint64_t run = least(stream->bytes, length);
    bool from_start = stream->span.start == 0;
    bool strided = run < length / 2;
    bool deliberate = from_start || stream->reads >= MANY_READS;
    if (strided || run < (deliberate ? SHORTEST_RUN : RUN_FROM_INSIDE))
        return 0;
    uint64_t gain = from_start || run >= SURE_RUN ? GAIN : 1;
    if (streams->usual_length > LONG_RUN)
        return gain * run;
    /* Expect this run to end where the last did, and start afresh if it does not. */
    if (run < streams->usual_length)
        return least(gain * run, streams->usual_length - run);
    return gain * (run - streams->usual_length);
}

uint64_t streams_stopped_short(const struct streams *streams) {
    for (size_t i = 0; i < STREAM_COUNT; i++) {
        const struct stream *stream = &streams->items[i];
        if (stream->last_read == streams->reads && left_unread(stream))
            return stream->bytes;
    }
    return 0;
}

enum density scatter_observe(struct scatter *scatter, struct span read) {
    if (scatter->misses++ == 0)
        scatter->span = read;
    scatter->span.start = least(scatter->span.start, read.start);
    scatter->span.end = most(scatter->span.end, read.end);
    uint64_t length = scatter->span.end - scatter->span.start;
    uint64_t dense = most(FEWEST_MISSES, least(DENSE_MISSES, length / (8 * PIECE_BYTES)));
    dense = most(dense, length / BYTES_PER_MISS);
    if (scatter->misses >= dense)
        return DENSE;
    return scatter->misses >= most(FEWEST_MISSES, dense / 4) ? THICKENING : SPARSE;
}
