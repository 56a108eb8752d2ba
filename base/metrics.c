#include "base/metrics.h"

static unsigned bucket_of(uint64_t us) {
    if (us < 4)
        return (unsigned)us;
    unsigned power = 63 - (unsigned)__builtin_clzll(us);
    unsigned bucket = 4 * (power - 1) + (unsigned)(us >> (power - 2) & 3);
    return bucket < LATENCY_BUCKETS ? bucket : LATENCY_BUCKETS - 1;
}

static uint64_t highest_in(unsigned bucket) {
    return bucket < 4 ? bucket : ((uint64_t)(5 + bucket % 4) << (bucket / 4 - 1)) - 1;
}

void latency_record(struct latency *latency, int64_t us) {
    uint64_t value = us < 0 ? 0 : (uint64_t)us;
    atomic_fetch_add_explicit(&latency->buckets[bucket_of(value)], 1, memory_order_relaxed);
    atomic_fetch_add_explicit(&latency->total_us, value, memory_order_relaxed);
}

static uint64_t quantile(const uint64_t *counts, uint64_t total, unsigned percent) {
    uint64_t rank = (total * percent + 99) / 100, seen = 0;
    unsigned bucket = 0;
    while ((seen += counts[bucket]) < rank && bucket < LATENCY_BUCKETS - 1)
        bucket++;
    return highest_in(bucket);
}

struct latency_summary latency_summarise(const struct latency *latency) {
    uint64_t counts[LATENCY_BUCKETS];
    struct latency_summary out = {0};
    for (unsigned i = 0; i < LATENCY_BUCKETS; i++) {
        counts[i] = atomic_load_explicit(&latency->buckets[i], memory_order_relaxed);
        out.count += counts[i];
    }
    if (out.count > 0) {
        out.mean_us = atomic_load_explicit(&latency->total_us, memory_order_relaxed) / out.count;
        out.p50_us = quantile(counts, out.count, 50);
        out.p99_us = quantile(counts, out.count, 99);
    }
    return out;
}
