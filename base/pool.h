/* base/pool.h: threads that run jobs in the order given. Any thread may submit, a job too. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

struct pool;

/* One thread starts at once, and more as they are needed and can be had, up to `max_threads`.
 * `name` shows in a profile. */
struct pool *pool_new(const char *name, unsigned max_threads);
/* Never waits: the queue has no bound. */
void pool_submit(struct pool *pool, void (*run)(void *argument), void *argument);
/* Waits until no job is queued or running. Not for a job of the same pool. */
void pool_drain(struct pool *pool);
/* Drains the pool and frees it. NULL is fine. */
void pool_free(struct pool *pool);

/* Starts a thread that takes no asynchronous signal; false if the system has no room for it. */
bool thread_try_start(pthread_t *thread, const char *name, void *(*run)(void *argument),
                      void *argument);
/* The same for one that the caller cannot do without. It waits for room, and after some seconds
 * ends the process with exit code 1. */
pthread_t thread_start(const char *name, void *(*run)(void *argument), void *argument);
/* For a daemon that is up: from now on thread_start() waits for as long as it takes. */
void threads_wait_for_room(void);
