/* gc/model/context.h: what the stages of one source's vacuum share. gc_open() makes it. */
#pragma once

#include "base/metrics.h"
#include "gc/model/report.h"
#include "gc/model/table_state.h"

struct gc {
    const struct source *source;
    struct clock *clock;
    struct gc_hooks hooks;
    char *state_dir;
    struct table_states *states;
    struct changes *changes;
    /* Each of these belongs to a stage, and is opaque to the stages before it. */
    struct stores *stores;
    struct finder *finder;
    struct rule_finder *rule_finder;
    struct ref_index *index;
    struct search_cache *search_cache;
    struct deleter *deleter;
    struct recent *recent;
    struct latency walk_time; /* of one read of one table's metadata */
    /* How many sweeps have ended, so that what was listed before is out of date. */
    _Atomic uint64_t sweeps;
    _Atomic uint64_t failed_reads; /* those that may have left out references */
};

/* The earlier of the host's clock and the store's (safety rule 8). */
static inline int64_t earlier_clock_ms(struct clock *clock, struct store *store) {
    int64_t host_ms = clock->now_ms(clock);
    int64_t store_ms = store->now_ms(store);
    return store_ms > 0 && store_ms < host_ms ? store_ms : host_ms;
}

static inline int64_t gc_now_ms(struct gc *gc) {
    return earlier_clock_ms(gc->clock, gc->source->store);
}

static inline int64_t gc_steady_us(struct gc *gc) {
    return gc->clock->steady_us(gc->clock);
}
