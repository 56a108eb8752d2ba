#include "gc/work.h"

#include "base/pool.h"

#include <stdatomic.h>
#include <sys/param.h>

enum { THREADS = 8, REQUEST_THREADS = 16, WAIT_MS = 5 };

static bool step(void *context, const char *stage, uint64_t done, uint64_t total) {
    struct work *work = context;
    const struct gc_progress *inner = work->inner;
    if (!inner || !inner->step)
        return true;
    pthread_mutex_lock(&work->lock);
    bool go_on = !work->cancelled && inner->step(inner->context, stage, done, total);
    work->cancelled = !go_on;
    pthread_mutex_unlock(&work->lock);
    return go_on;
}

void work_init(struct work *work, const struct gc_progress *progress,
               enum store_priority priority) {
    *work = (struct work){.priority = priority, .progress = {work, step}, .inner = progress};
    pthread_mutex_init(&work->lock, NULL);
}

void work_destroy(struct work *work) {
    pthread_mutex_destroy(&work->lock);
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

struct crew {
    size_t count;
    void (*run)(void *context, size_t index);
    void *context;
    atomic_size_t next;
};

static void *take_jobs(void *argument) {
    struct crew *crew = argument;
    for (size_t index = crew->next++; index < crew->count; index = crew->next++)
        crew->run(crew->context, index);
    return NULL;
}

static void run_crew(struct crew *crew, size_t most_threads) {
    pthread_t helpers[REQUEST_THREADS];
    size_t threads = MIN(crew->count, most_threads);
    for (size_t i = 1; i < threads; i++)
        helpers[i] = thread_start("tarn-gc", take_jobs, crew);
    take_jobs(crew);
    for (size_t i = 1; i < threads; i++)
        pthread_join(helpers[i], NULL);
}

void work_each_request(size_t count, void (*run)(void *context, size_t index), void *context) {
    run_crew(&(struct crew){.count = count, .run = run, .context = context}, REQUEST_THREADS);
}

struct fallible {
    work_fn run;
    void *context;
    atomic_bool failed;
    struct err *err; /* belongs to the thread that set `failed` */
};

static void run_unless_failed(void *context, size_t index) {
    struct fallible *jobs = context;
    struct err err = {0};
    if (!jobs->failed && jobs->run(jobs->context, index, &err) < 0 &&
        !atomic_exchange(&jobs->failed, true))
        *jobs->err = err;
}

int work_each(size_t count, work_fn run, void *context, struct err *err) {
    struct fallible jobs = {.run = run, .context = context, .err = err};
    run_crew(&(struct crew){.count = count, .run = run_unless_failed, .context = &jobs}, THREADS);
    return jobs.failed ? -1 : 0;
}
