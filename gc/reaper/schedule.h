/* gc/reaper/schedule.h: when a table is next visited, and how. Pure.
 * A time in `_us` is the steady clock's, and one in `_ms` is the calendar's. */
#pragma once

#include "gc/reaper/reaper.h"

/* What is known of one table. `{0}` is one that was never visited. */
struct table_schedule {
    bool visited;
    int64_t visited_us, passed_us; /* when the last visit ended, and the last full pass */
    int64_t used_us;               /* through the mount */
    bool committed;                /* through the mount, since the last pass began */
    bool has_tip;                  /* a check can tell whether it has changed */
    bool has_due;
    int64_t due_ms;    /* when something can be deleted with no new write */
    unsigned setbacks; /* passes in a row that failed, refused it or found no table */
};

struct moment {
    int64_t steady_us, now_ms;
    bool may_delete; /* the mode is `on`, and the window is open */
};

enum visit_kind {
    VISIT_NEVER, /* until the table is used again */
    VISIT_CHECK, /* ask for its tip, and pass over it only if that has moved */
    VISIT_PASS,
};

struct visit {
    enum visit_kind kind;
    int64_t at_us; /* not before; the table that has waited longest goes first */
};

struct visit schedule_visit(const struct table_schedule *table,
                            const struct reaper_options *options, struct moment now);

bool schedule_window_is_open(const struct reaper_options *options, unsigned minute_of_day);

/* Whether a pass should leave the rest of its deletes for later, as other tables wait for its
 * place. It first deletes something, and for as long as it took to plan, so it does get done. */
bool schedule_should_yield(const struct reaper_options *options, int64_t planning_us,
                           int64_t deleting_us, uint64_t deleted);

/* Long enough to outlast a slow renewal; short enough that a dead host is soon replaced. */
int64_t schedule_lease_ms(const struct reaper_options *options);
