/* base/lock.h: a mutex that knows its place in the order of locks. */
#ifndef TARN_BASE_LOCK_H
#define TARN_BASE_LOCK_H

#include <pthread.h>
#include <stdint.h>

enum lock_rank {
    LOCK_JOB,
    LOCK_VACUUM,
    LOCK_RECENT_SURVEYS,
    LOCK_INVENTORY,
    LOCK_CLAIMS,
    LOCK_REAPER,
    LOCK_TABLE_STATES,
    LOCK_PREFETCH,
    LOCK_STORES,
    LOCK_FINDER,
    LOCK_PACE,
    LOCK_LEASE,
    LOCK_CHANGES,
    LOCK_INDEX,
    LOCK_WRITE_STATS,
    LOCK_PROOF,
    LOCK_STREAM,
    LOCK_VIEW_FOLDERS,
    LOCK_VIEW_LISTINGS,
    LOCK_VIEW_PLACES,
    LOCK_TREE,
    LOCK_PENDING,
    LOCK_METERS,
    LOCK_CONTROL,
    LOCK_WARM,
    LOCK_BUFFERS,
    LOCK_CACHE,
    LOCK_POOL,
    LOCK_LOG,
    LOCK_WAITER,
    LOCK_HTTP_STORE,
    LOCK_RETRY,
    LOCK_LOCAL_STORE,
    LOCK_CREDENTIALS,
};

struct lock {
    pthread_mutex_t mutex;
    enum lock_rank rank;
};

#define LOCK_INITIALIZER(its_rank)                                                                 \
    { .mutex = PTHREAD_MUTEX_INITIALIZER, .rank = (its_rank) }

void lock_init(struct lock *lock, enum lock_rank rank);
void lock_destroy(struct lock *lock);
void lock_take(struct lock *lock);
void lock_release(struct lock *lock);
/* Each releases the lock while it waits for the condition, and may return early. The second waits
 * for at most `us` of real time. */
void lock_wait(pthread_cond_t *cond, struct lock *lock);
void lock_wait_us(pthread_cond_t *cond, struct lock *lock, int64_t us);

#endif
