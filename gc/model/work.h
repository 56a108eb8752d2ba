/* gc/model/work.h: progress, cancellation and threads for one command or pass. */
#pragma once

#include "base/lock.h"
#include "base/parallel.h"
#include "gc/model/request.h"

/* Any thread may use it. It must not move. */
struct work {
    enum store_priority priority;
    struct gc_progress progress; /* the caller's, made safe for several threads */
    const struct gc_progress *inner;
    struct lock lock;
    bool cancelled; /* under `lock`; it stays set */
};

/* With no `progress` it cannot be cancelled. */
void work_init(struct work *work, const struct gc_progress *progress, enum store_priority priority);
void work_destroy(struct work *work);
/* Fails with ERR_CANCELLED. */
int work_step(struct work *work, const char *stage, uint64_t done, uint64_t total, struct err *err);
/* Sleeps for a moment while something else holds what `stage` waits for. Fails likewise. */
int work_wait(struct work *work, const char *stage, struct err *err);

/* parallel_try(), as wide as suits the reading of tables. */
int work_each(size_t count, turn_fn run, void *context, struct err *err);
/* parallel_each(), and wider, for requests that each keep their own outcome. */
void work_each_request(size_t count, void (*run)(void *context, size_t index), void *context);
