#include "gc/reaper/schedule.h"

#include <sys/param.h>

#define RELIST_MS (12 * HOUR_MS) /* an orphan appears without a commit */
#define LONGEST_RETRY_MS HOUR_MS
#define IN_USE_MS HOUR_MS
#define SHORTEST_LEASE_MS (6 * SECOND_MS)
#define LONGEST_LEASE_MS MINUTE_MS
#define FAR_MS (36500 * DAY_MS) /* keeps sums of microseconds in range */

static int64_t to_us(int64_t ms) {
    return MAX(MIN(ms, FAR_MS), -FAR_MS) * 1000;
}

static int64_t retry_ms(int64_t interval_ms, unsigned setbacks) {
    int64_t wait_ms = MIN(MAX(interval_ms, SECOND_MS), LONGEST_RETRY_MS);
    for (unsigned i = 1; i < setbacks && wait_ms < LONGEST_RETRY_MS; i++)
        wait_ms = MIN(2 * wait_ms, LONGEST_RETRY_MS);
    return wait_ms;
}

/* When there is a reason for a full pass, the interval aside. */
static int64_t pass_wanted_us(const struct table_schedule *table,
                              const struct reaper_options *options, struct moment now) {
    if (table->committed)
        return table->passed_us;
    if (table->setbacks > 0)
        return table->passed_us + to_us(retry_ms(options->interval_ms, table->setbacks));
    if (!table->has_tip)
        return table->passed_us;
    int64_t relist_us = table->passed_us + to_us(RELIST_MS);
    /* A file that falls due changes the figures, even if it stays. */
    bool measures = options->mode == REAP_REPORT && options->measures_all;
    if (!table->has_due || !(now.may_delete || measures))
        return relist_us;
    return MIN(relist_us, now.steady_us + to_us(table->due_ms - now.now_ms));
}

struct visit schedule_visit(const struct table_schedule *table,
                            const struct reaper_options *options, struct moment now) {
    if (!table->visited)
        return (struct visit){VISIT_PASS, table->used_us};
    if (options->mode == REAP_REPORT && !options->measures_all && !table->committed &&
        table->visited_us - table->used_us > to_us(IN_USE_MS))
        return (struct visit){VISIT_NEVER, INT64_MAX};

    int64_t interval_us = to_us(options->interval_ms);
    int64_t pass_us = MAX(pass_wanted_us(table, options, now), table->passed_us + interval_us);
    int64_t check_us = table->visited_us + interval_us;
    if (!table->has_tip || pass_us <= MAX(check_us, now.steady_us))
        return (struct visit){VISIT_PASS, pass_us};
    return (struct visit){VISIT_CHECK, check_us};
}

bool schedule_window_is_open(const struct reaper_options *options, unsigned minute_of_day) {
    bool started = minute_of_day >= options->window_start;
    bool ended = minute_of_day >= options->window_end;
    return options->window_start < options->window_end ? started && !ended : started || !ended;
}

bool schedule_should_yield(const struct reaper_options *options, int64_t planning_us,
                           int64_t deleting_us, uint64_t deleted) {
    return deleted > 0 && deleting_us >= MAX(to_us(options->interval_ms), planning_us);
}

int64_t schedule_lease_ms(const struct reaper_options *options) {
    return MAX(MIN(options->interval_ms, LONGEST_LEASE_MS), SHORTEST_LEASE_MS);
}
