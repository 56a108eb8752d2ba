#include "base/pool.h"
#include "base/lock.h"

#include "base/log.h"
#include "base/mem.h"

#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <unistd.h>

struct job {
    void (*run)(void *argument);
    void *argument;
    STAILQ_ENTRY(job) link;
};

struct pool {
    char name[16];
    unsigned max_threads;
    struct lock lock; /* guards all below */
    pthread_cond_t has_work, drained;
    STAILQ_HEAD(, job) queue;
    size_t unfinished; /* queued or running */
    pthread_t *threads;
    unsigned thread_count;
    bool closing;
};

enum { START_PAUSE_MS = 50, START_TRIES = 100 };

static atomic_bool patient, warned;

void threads_wait_for_room(void) {
    patient = true;
}

bool thread_try_start(pthread_t *thread, const char *name, void *(*run)(void *argument),
                      void *argument) {
    sigset_t blocked, before;
    sigfillset(&blocked);
    const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    int failure = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (failure) {
        if (!atomic_exchange(&warned, true))
            log_warn("cannot start the thread %s: too many threads, or too little memory", name);
        return false;
    }
    char short_name[16];
    snprintf(short_name, sizeof short_name, "%s", name);
    pthread_setname_np(*thread, short_name);
    return true;
}

pthread_t thread_start(const char *name, void *(*run)(void *argument), void *argument) {
    pthread_t thread;
    for (unsigned tries = 1; !thread_try_start(&thread, name, run, argument); tries++) {
        if (tries >= START_TRIES && !patient) {
            log_error("cannot go on without the thread %s; raise the limit on threads", name);
            _exit(EXIT_FAILURE);
        }
        poll(NULL, 0, START_PAUSE_MS);
    }
    return thread;
}

static void *work(void *argument) {
    struct pool *pool = argument;
    lock_take(&pool->lock);
    while (!pool->closing) {
        struct job *job = STAILQ_FIRST(&pool->queue);
        if (!job) {
            lock_wait(&pool->has_work, &pool->lock);
            continue;
        }
        STAILQ_REMOVE_HEAD(&pool->queue, link);
        lock_release(&pool->lock);
        job->run(job->argument);
        free(job);
        lock_take(&pool->lock);
        if (--pool->unfinished == 0)
            pthread_cond_broadcast(&pool->drained);
    }
    lock_release(&pool->lock);
    return NULL;
}

struct pool *pool_new(const char *name, unsigned max_threads) {
    struct pool *pool = xcalloc(1, sizeof *pool);
    snprintf(pool->name, sizeof pool->name, "%s", name);
    pool->max_threads = max_threads ? max_threads : 1;
    lock_init(&pool->lock, LOCK_POOL);
    pthread_cond_init(&pool->has_work, NULL);
    pthread_cond_init(&pool->drained, NULL);
    STAILQ_INIT(&pool->queue);
    pthread_t first = thread_start(pool->name, work, pool);
    *ARRAY_ADD(pool->threads, pool->thread_count) = first;
    return pool;
}

void pool_submit(struct pool *pool, void (*run)(void *argument), void *argument) {
    struct job *job = xmalloc(sizeof *job);
    *job = (struct job){.run = run, .argument = argument};
    lock_take(&pool->lock);
    STAILQ_INSERT_TAIL(&pool->queue, job, link);
    pthread_t thread;
    if (++pool->unfinished > pool->thread_count && pool->thread_count < pool->max_threads &&
        thread_try_start(&thread, pool->name, work, pool))
        *ARRAY_ADD(pool->threads, pool->thread_count) = thread;
    pthread_cond_signal(&pool->has_work);
    lock_release(&pool->lock);
}

void pool_drain(struct pool *pool) {
    lock_take(&pool->lock);
    while (pool->unfinished > 0)
        lock_wait(&pool->drained, &pool->lock);
    lock_release(&pool->lock);
}

void pool_free(struct pool *pool) {
    if (!pool)
        return;
    pool_drain(pool);
    lock_take(&pool->lock);
    pool->closing = true;
    pthread_cond_broadcast(&pool->has_work);
    lock_release(&pool->lock);
    for (unsigned i = 0; i < pool->thread_count; i++)
        pthread_join(pool->threads[i], NULL);
    pthread_cond_destroy(&pool->drained);
    pthread_cond_destroy(&pool->has_work);
    lock_destroy(&pool->lock);
    free(pool->threads);
    free(pool);
}
