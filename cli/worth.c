#include "cli/worth.h"

#include "cli/output.h"

#include <ctype.h>
#include <math.h>

static const struct {
    const char *name, *title;
} causes[UNMANAGED_CAUSES] = {
    [UNMANAGED_OUTSIDE] = {"outside_tables", "outside any table"},
    [UNMANAGED_REFUSED] = {"refused", "in a refused table"},
    [UNMANAGED_NEVER_REAPED] = {"never_reaped", "in a format that is never reaped"},
    [UNMANAGED_UNCATALOGUED] = {"not_in_catalog", "in a table that no catalog knows"},
    [UNMANAGED_FOREIGN] = {"foreign", "not a writer's file"},
    [UNMANAGED_HIDDEN] = {"hidden", "hidden in a table"},
    [UNMANAGED_TEMPORARY] = {"temporary", "in a job's temporary folder"},
};

const char *unmanaged_name(enum unmanaged_cause cause) {
    return causes[cause].name;
}

const char *unmanaged_title(enum unmanaged_cause cause) {
    return causes[cause].title;
}

double monthly_cost(const struct price *price, uint64_t bytes) {
    return price->amount * (double)bytes / (double)(1024 * GIB);
}

struct short_text format_cost(const struct price *price, uint64_t bytes) {
    struct short_text out = {""};
    if (!price->given)
        return out;
    double exact = fmin(100 * monthly_cost(price, bytes), 1e18);
    bool tiny = exact > 0 && exact < 0.5;
    uint64_t cents = tiny ? 1 : (uint64_t)llround(exact);
    bool is_code = isupper((unsigned char)*price->currency);
    snprintf(out.text, sizeof out.text, "%s%s%s.%02u%s%s", tiny ? "<" : "",
             is_code ? "" : price->currency, format_number(cents / 100).text,
             (unsigned)(cents % 100), is_code ? " " : "", is_code ? price->currency : "");
    return out;
}

struct short_text format_share(uint64_t part, uint64_t whole) {
    struct short_text out;
    snprintf(out.text, sizeof out.text, "%.0f%%", whole ? 100 * (double)part / (double)whole : 0);
    return out;
}

const char *saving_title(enum reclaim_kind kind) {
    static const char *const titles[RECLAIM_KINDS] = {
        [RECLAIM_DATA] = "dead data",
        [RECLAIM_SNAPSHOTS] = "old snapshots",
        [RECLAIM_LOG] = "expired log",
        [RECLAIM_UPLOADS] = "unfinished uploads",
        [RECLAIM_TEMPORARY] = "dead jobs' folders",
        [RECLAIM_ORPHANS] = "files of no version",
    };
    return titles[kind];
}

struct short_text saving_option(enum reclaim_kind kind) {
    struct short_text out = {""};
    if (kind == RECLAIM_ORPHANS)
        snprintf(out.text, sizeof out.text, "--orphans any");
    else if (kind != RECLAIM_DATA)
        snprintf(out.text, sizeof out.text, "--reclaim %s", reclaim_kind_name(kind));
    return out;
}

struct gc_tally saving_refused(const struct gc_report *report, enum reclaim_kind kind) {
    struct gc_tally refused = {0};
    for (size_t i = 0; i < report->table_count; i++)
        if (report->tables[i].vacuum_refuses)
            tally_add(&refused, report->tables[i].could_free[kind]);
    return refused;
}
