#include "gc/model/work.h"

enum { THREADS = 8, REQUEST_THREADS = 32, WAIT_MS = 5 };

static bool step(void *context, const char *stage, uint64_t done, uint64_t total) {
    struct work *work = context;
    const struct gc_progress *inner = work->inner;
    if (!inner || !inner->step)
        return true;
    lock_take(&work->lock);
    bool go_on = !work->cancelled && inner->step(inner->context, stage, done, total);
    work->cancelled = !go_on;
    lock_release(&work->lock);
    return go_on;
}

void work_init(struct work *work, const struct gc_progress *progress,
               enum store_priority priority) {
    *work = (struct work){.priority = priority, .progress = {work, step}, .inner = progress};
    lock_init(&work->lock, LOCK_JOB);
}

void work_destroy(struct work *work) {
    lock_destroy(&work->lock);
}

int work_step(struct work *work, const char *stage, uint64_t done, uint64_t total,
              struct err *err) {
    return step(work, stage, done, total) ? 0 : err_set(err, ERR_CANCELLED, "interrupted");
}

int work_wait(struct work *work, const char *stage, struct err *err) {
    /* Real time, since it is another thread or process that must get on. */
    struct clock *clock = clock_system();
    clock->sleep_ms(clock, WAIT_MS);
    return work_step(work, stage, 0, 0, err);
}

int work_each(size_t count, turn_fn run, void *context, struct err *err) {
    return parallel_try("tarn-gc", THREADS, count, run, context, err);
}

void work_each_request(size_t count, void (*run)(void *context, size_t index), void *context) {
    parallel_each("tarn-gc", REQUEST_THREADS, count, run, context);
}
