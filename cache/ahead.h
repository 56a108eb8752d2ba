/* cache/ahead.h: what to fetch besides the range that was asked for. Only a read of data that came
 * from the store starts a download, so work that is all cached downloads nothing. */
#pragma once

#include "cache/activity.h"

/* Fetching all of a range in which random reads turned dense. */
struct bulk {
    struct activity *activity; /* NULL: none is running */
    struct span rest;
    bool evicts;
};

/* The number of objects that are being streamed, which share the buffer. */
struct stream_census {
    uint64_t second;
    unsigned now, before;
};

/* Learns from a reader's gathered read, and returns the stream that it is part of. */
struct stream *ahead_observe(struct read *read);
/* Requests what the read lacks, along with what is likely to be read next. */
void ahead_fetch(struct read *read, struct stream *stream);
/* The object's last open was closed. */
void ahead_note_close(struct activity *activity);
/* The buffer may have room again. */
void ahead_resume(struct cache *cache);
