#include "base/pool.h"

#include "base/log.h"
#include "base/mem.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/queue.h>

struct job {
    void (*run)(void *argument);
    void *argument;
    STAILQ_ENTRY(job) link;
};

struct pool {
    char name[16];
    unsigned max_threads;
    pthread_mutex_t lock; /* guards all below */
    pthread_cond_t has_work, drained;
    STAILQ_HEAD(, job) queue;
    size_t unfinished; /* queued or running */
    pthread_t *threads;
    unsigned thread_count;
    bool closing;
};

pthread_t thread_start(const char *name, void *(*run)(void *argument), void *argument) {
    sigset_t blocked, before;
    sigfillset(&blocked);
    const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    pthread_t thread;
    int failure = pthread_create(&thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (failure) {
        log_error("cannot start the thread %s: too many threads, or too little memory", name);
        abort();
    }
    char short_name[16];
    snprintf(short_name, sizeof short_name, "%s", name);
    pthread_setname_np(thread, short_name);
    return thread;
}

static void *work(void *argument) {
    struct pool *pool = argument;
    pthread_mutex_lock(&pool->lock);
    while (!pool->closing) {
        struct job *job = STAILQ_FIRST(&pool->queue);
        if (!job) {
            pthread_cond_wait(&pool->has_work, &pool->lock);
            continue;
        }
        STAILQ_REMOVE_HEAD(&pool->queue, link);
        pthread_mutex_unlock(&pool->lock);
        job->run(job->argument);
        free(job);
        pthread_mutex_lock(&pool->lock);
        if (--pool->unfinished == 0)
            pthread_cond_broadcast(&pool->drained);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

struct pool *pool_new(const char *name, unsigned max_threads) {
    struct pool *pool = xcalloc(1, sizeof *pool);
    snprintf(pool->name, sizeof pool->name, "%s", name);
    pool->max_threads = max_threads ? max_threads : 1;
    pool->threads = xcalloc(pool->max_threads, sizeof *pool->threads);
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->has_work, NULL);
    pthread_cond_init(&pool->drained, NULL);
    STAILQ_INIT(&pool->queue);
    return pool;
}

void pool_submit(struct pool *pool, void (*run)(void *argument), void *argument) {
    struct job *job = xmalloc(sizeof *job);
    *job = (struct job){.run = run, .argument = argument};
    pthread_mutex_lock(&pool->lock);
    STAILQ_INSERT_TAIL(&pool->queue, job, link);
    if (++pool->unfinished > pool->thread_count && pool->thread_count < pool->max_threads)
        pool->threads[pool->thread_count++] = thread_start(pool->name, work, pool);
    pthread_cond_signal(&pool->has_work);
    pthread_mutex_unlock(&pool->lock);
}

void pool_drain(struct pool *pool) {
    pthread_mutex_lock(&pool->lock);
    while (pool->unfinished > 0)
        pthread_cond_wait(&pool->drained, &pool->lock);
    pthread_mutex_unlock(&pool->lock);
}

void pool_free(struct pool *pool) {
    if (!pool)
        return;
    pool_drain(pool);
    pthread_mutex_lock(&pool->lock);
    pool->closing = true;
    pthread_cond_broadcast(&pool->has_work);
    pthread_mutex_unlock(&pool->lock);
    for (unsigned i = 0; i < pool->thread_count; i++)
        pthread_join(pool->threads[i], NULL);
    pthread_cond_destroy(&pool->drained);
    pthread_cond_destroy(&pool->has_work);
    pthread_mutex_destroy(&pool->lock);
    free(pool->threads);
    free(pool);
}
