/* base/pool.h: threads that run jobs in the order given. Any thread may submit, a job too. */
#ifndef TARN_BASE_POOL_H
#define TARN_BASE_POOL_H

#include <pthread.h>

struct pool;

/* Threads start as they are needed, up to `max_threads`. `name` shows in a profile. */
struct pool *pool_new(const char *name, unsigned max_threads);
/* Never waits: the queue has no bound. */
void pool_submit(struct pool *pool, void (*run)(void *argument), void *argument);
/* Waits until no job is queued or running. Not for a job of the same pool. */
void pool_drain(struct pool *pool);
/* Drains the pool and frees it. NULL is fine. */
void pool_free(struct pool *pool);

/* Starts a thread that takes no asynchronous signal. Ends the process if it cannot. */
pthread_t thread_start(const char *name, void *(*run)(void *argument), void *argument);

#endif
