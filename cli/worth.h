/* cli/worth.h: the words and sums with which the text, the JSON and the page say what a lake's
 * waste is worth. */
#pragma once

#include "base/units.h"
#include "gc/model/report.h"

/* What the bytes cost a month. */
double monthly_cost(const struct price *price, uint64_t bytes);
/* The same for people: "$1,234.50", "12.00 EUR", "<$0.01"; or "" if no price was given. */
struct short_text format_cost(const struct price *price, uint64_t bytes);
/* "42%". */
struct short_text format_share(uint64_t part, uint64_t whole);

/* What the kind frees: "old snapshots". */
const char *saving_title(enum reclaim_kind kind);
/* The option of `tarn vacuum` that frees it, or "". */
struct short_text saving_option(enum reclaim_kind kind);
/* The part of the kind's `could_free` that lies in tables which a vacuum would refuse. */
struct gc_tally saving_refused(const struct gc_report *report, enum reclaim_kind kind);

/* The key in JSON, and the words for people. */
const char *unmanaged_name(enum unmanaged_cause cause);
const char *unmanaged_title(enum unmanaged_cause cause);
