/* base/metrics.h: a histogram of durations. `{0}` is an empty one, and it needs no lock. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

/* Four buckets for each power of two, so a quantile is at most 25% too high. */
enum { LATENCY_BUCKETS = 160 };

struct latency {
    _Atomic uint64_t buckets[LATENCY_BUCKETS];
    _Atomic uint64_t total_us;
};

struct latency_summary {
    uint64_t count, mean_us, p50_us, p99_us;
};

void latency_record(struct latency *latency, int64_t us);
struct latency_summary latency_summarise(const struct latency *latency);
