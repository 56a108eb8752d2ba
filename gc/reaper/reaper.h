/* gc/reaper/reaper.h: passes over a mount's tables, in the background.
 * Threads: any call may overlap any other, except reaper_stop(). Only that one waits. */
#pragma once

#include "gc/model/report.h"

enum reap_mode { REAP_OFF, REAP_REPORT, REAP_ON };

struct reaper_options {
    enum reap_mode mode;
    int64_t interval_ms;
    unsigned parallel;
    /* Minutes after local midnight; the window may wrap. Equal: deletes go at any time. */
    unsigned window_start, window_end;
};

struct reaper;

/* Borrows `gc` and `policy`. */
struct reaper *reaper_start(struct gc *gc, const struct reaper_options *options,
                            const struct gc_policy *policy);
/* Ends running passes at their next safe point, and frees the reaper. NULL is fine. */
void reaper_stop(struct reaper *reaper);

/* The key was opened through the mount. Cheap enough for every open. */
void reaper_note_use(struct reaper *reaper, const char *key);
/* A commit to this key went through the mount. */
void reaper_note_commit(struct reaper *reaper, const char *key);

struct reaper_stats {
    uint64_t passes, failed_passes, tables, refused_tables;
    uint64_t deleted_files, deleted_bytes, failed_deletes, queued;
    double deletes_per_second;
    struct latency_summary delete_time, walk_time;
};

/* Deletes by gc_vacuum() on the same `gc` count too. */
void reaper_stats(struct reaper *reaper, struct reaper_stats *out);
