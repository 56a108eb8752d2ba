/* cache/plan/streams.h: finds sequential and dense reading among the reads of one object, and says
 * how far to fetch ahead. The reads may come from several readers, and slightly out of order. No
 * I/O and no lock; `{0}` has seen no read. */
#pragma once

#include "cache/geometry.h"

enum { STREAM_COUNT = 16 };

/* A run of reads that follow each other. */
struct stream {
    struct span span;
    uint64_t bytes;   /* read so far */
    uint64_t fetched; /* fetching ahead has reached this offset; the caller's to set */
    uint32_t reads;
    uint32_t last_read; /* on the count of all reads */
};

struct streams {
    struct stream items[STREAM_COUNT];
    uint32_t reads;
    uint64_t usual_length; /* of the last run that left prefetched bytes unread; 0: none did */
};

/* Returns the stream that the read continues or starts. */
struct stream *streams_observe(struct streams *streams, struct span read);
/* How many bytes past the stream's end are worth fetching. */
uint64_t stream_window(const struct streams *streams, const struct stream *stream);
/* The length of the latest run, if that left prefetched bytes unread; else 0. */
uint64_t streams_stopped_short(const struct streams *streams);

/* Misses that belong to no run. */
struct scatter {
    struct span span;
    uint64_t misses;
};

enum density {
    SPARSE,
    THICKENING, /* a quarter of the way */
    DENSE,      /* it is cheaper to fetch all of `span` than to go on missing */
};

/* Counts one. */
enum density scatter_observe(struct scatter *scatter, struct span read);
