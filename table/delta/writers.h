/* table/delta/writers.h: when a table's writers, and each of its streaming sinks, last
 * committed. A file that is newer than that may be waiting for its commit. Pure. */
#pragma once

#include "table/delta/action.h"
#include "table/digest.h"

/* More sinks than this are not told apart. */
enum { DELTA_MAX_SINKS = 10000 };

/* `{0}` knows of no commit. */
struct delta_writers {
    int64_t written_ms;
    struct delta_stream *streams; /* a hash table, in the order of their last commits */
    /* Some sink last committed at an unknown time, no later than this; or 0. */
    int64_t untimed_until_ms;

    /* The commit in hand. */
    bool adds_data;
    bool crowded; /* it alone has too many sinks */
    int64_t newest_file_ms;
};

/* Takes each action of a commit; then delta_writers_end_commit() must follow. */
void delta_writers_take(struct delta_writers *writers, const struct delta_action *action);
/* `stated_ms` is the commit's own time or 0, and `stored_ms` that of its file. */
void delta_writers_end_commit(struct delta_writers *writers, const char *operation,
                              int64_t stated_ms, int64_t stored_ms);

/* Takes a txn of a checkpoint. The commits that were not seen are no later than `until_ms`. */
void delta_writers_recall(struct delta_writers *writers, const struct delta_action *txn,
                          int64_t until_ms);
/* A sink of which there is no record may have committed at any time up to this. */
void delta_writers_suspect(struct delta_writers *writers, int64_t until_ms);

/* Sets `written_ms` and `sinks_ms`. */
void delta_writers_report(const struct delta_writers *writers, struct format_table *out);

void delta_writers_save(const struct delta_writers *writers, struct buf *out);
void delta_writers_load(struct delta_writers *writers, struct digest *in);
void delta_writers_free(struct delta_writers *writers);
