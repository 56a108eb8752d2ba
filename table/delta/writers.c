#include "table/delta/writers.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <xxhash.h>

/* How far ahead a writer's clock is taken to be, where no time from the store can check it. */
#define CLOCK_DOUBT_MS DAY_MS

enum timing {
    TIMING_PENDING, /* it is in the commit in hand */
    TIMING_STORED,  /* no later than the store took its commit */
    TIMING_STATED,  /* by its own clock alone */
};

/* What the log knows of one appId. */
struct delta_stream {
    UT_hash_handle hh;
    int64_t id; /* a hash */
    int64_t version, time_ms;
    enum timing timing;
};

static int64_t id_of(const struct delta_action *txn) {
    return txn->id ? (int64_t)XXH3_64bits(txn->id, strlen(txn->id)) : 0;
}

static struct delta_stream *find(const struct delta_writers *writers, int64_t id) {
    struct delta_stream *stream;
    HASH_FIND(hh, writers->streams, &id, sizeof id, stream);
    return stream;
}

void delta_writers_suspect(struct delta_writers *writers, int64_t until_ms) {
    writers->untimed_until_ms = MAX(writers->untimed_until_ms, until_ms);
}

/* Replaces the sink's entry; at the limit, that of the sink which has been silent for longest. */
static void put_last(struct delta_writers *writers, struct delta_stream value) {
    struct delta_stream *stream = find(writers, value.id);
    if (!stream && HASH_COUNT(writers->streams) >= DELTA_MAX_SINKS) {
        stream = writers->streams;
        writers->crowded |= stream->timing == TIMING_PENDING;
        delta_writers_suspect(writers, stream->time_ms);
    }
    if (stream)
        HASH_DEL(writers->streams, stream);
    else
        stream = xmalloc(sizeof *stream);
    *stream = value;
    HASH_ADD(hh, writers->streams, id, sizeof stream->id, stream);
}

void delta_writers_take(struct delta_writers *writers, const struct delta_action *action) {
    /* Compaction runs on a schedule of its own, also while the writers stand still. */
    if (action->kind == ACTION_ADD && !action->same_data) {
        writers->adds_data = true;
        writers->newest_file_ms = MAX(writers->newest_file_ms, delta_time(action->time_ms));
    } else if (action->kind == ACTION_TXN) {
        put_last(writers, (struct delta_stream){.id = id_of(action),
                                                .version = action->version,
                                                .time_ms = delta_time(action->time_ms),
                                                .timing = TIMING_PENDING});
    }
}

/* These add files that were there before, or that another table wrote. */
static bool adopts_files(const char *operation) {
    return text_equal(operation, "RESTORE") || text_equal(operation, "CLONE") ||
           text_equal(operation, "CONVERT");
}

/* 0 is no time. */
static int64_t earlier(int64_t optional_ms, int64_t ms) {
    return optional_ms > 0 ? MIN(optional_ms, ms) : ms;
}

static struct delta_stream *last_stream(const struct delta_writers *writers) {
    const UT_hash_table *table = writers->streams ? writers->streams->hh.tbl : NULL;
    return table ? ELMT_FROM_HH(table, table->tail) : NULL;
}

/* A copy of a table may renew the times of its log and keep those of its data. */
void delta_writers_end_commit(struct delta_writers *writers, const char *operation,
                              int64_t stated_ms, int64_t stored_ms) {
    int64_t time_ms = earlier(stated_ms ? stated_ms : writers->newest_file_ms, stored_ms);
    if (writers->adds_data && !adopts_files(operation))
        writers->written_ms = time_ms;
    for (struct delta_stream *stream = last_stream(writers);
         stream && stream->timing == TIMING_PENDING; stream = stream->hh.prev) {
        stream->time_ms = earlier(stream->time_ms, time_ms);
        stream->timing = TIMING_STORED;
    }
    if (writers->crowded)
        delta_writers_suspect(writers, time_ms);
    writers->adds_data = writers->crowded = false;
    writers->newest_file_ms = 0;
}

void delta_writers_recall(struct delta_writers *writers, const struct delta_action *txn,
                          int64_t until_ms) {
    const struct delta_stream *known = find(writers, id_of(txn));
    if (known && known->version == txn->version)
        return;
    if (txn->time_ms <= 0 || txn->time_ms - CLOCK_DOUBT_MS > until_ms) {
        delta_writers_suspect(writers, until_ms);
        return;
    }
    put_last(writers, (struct delta_stream){.id = id_of(txn),
                                            .version = txn->version,
                                            .time_ms = delta_time(txn->time_ms),
                                            .timing = TIMING_STATED});
}

static void add_sink(struct format_table *out, int64_t time_ms) {
    *ARRAY_ADD(out->sinks_ms, out->sink_count) = MAX(time_ms, 0);
}

/* An early time keeps more files, and a late one keeps them for longer. So a sink whose time is in
 * doubt counts as several, at the times that it may have. */
void delta_writers_report(const struct delta_writers *writers, struct format_table *out) {
    out->written_ms = writers->written_ms;
    for (const struct delta_stream *stream = writers->streams; stream; stream = stream->hh.next) {
        add_sink(out, stream->time_ms);
        if (stream->timing == TIMING_STATED)
            add_sink(out, stream->time_ms - CLOCK_DOUBT_MS);
    }
    for (int64_t back_ms = 0; writers->untimed_until_ms > 0 && back_ms <= SINK_PATIENCE_MS;
         back_ms += HOUR_MS)
        add_sink(out, writers->untimed_until_ms - back_ms);
}

void delta_writers_save(const struct delta_writers *writers, struct buf *out) {
    digest_put_number(out, writers->written_ms);
    digest_put_number(out, writers->untimed_until_ms);
    digest_put_number(out, HASH_COUNT(writers->streams));
    for (const struct delta_stream *stream = writers->streams; stream; stream = stream->hh.next) {
        digest_put_number(out, stream->id);
        digest_put_number(out, stream->version);
        digest_put_number(out, stream->time_ms);
        digest_put_number(out, stream->timing == TIMING_STATED);
    }
}

void delta_writers_load(struct delta_writers *writers, struct digest *in) {
    writers->written_ms = delta_time(digest_number(in));
    writers->untimed_until_ms = delta_time(digest_number(in));
    for (int64_t left = digest_number(in); left > 0 && digest_more(in); left--) {
        struct delta_stream stream = {.id = digest_number(in)};
        stream.version = digest_number(in);
        stream.time_ms = delta_time(digest_number(in));
        stream.timing = digest_number(in) ? TIMING_STATED : TIMING_STORED;
        put_last(writers, stream);
    }
}

void delta_writers_free(struct delta_writers *writers) {
    HASH_FREE_ALL(writers->streams, free);
    *writers = (struct delta_writers){0};
}
