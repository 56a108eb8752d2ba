#include "base/lock.h"

#include "base/check.h"
#include "base/clock.h"

#include <stdio.h>
#include <stdlib.h>

/* For each rank, the name of the lock that this thread holds, or NULL. */
static _Thread_local const char *held[LOCK_RANK_COUNT];

/* Comes before the wait for the lock, so that a wrong order aborts and does not hang. */
static void note_take(enum lock_rank rank, const char *name) {
    if (!CHECKS_ON)
        return;
    for (unsigned later = rank; later < LOCK_RANK_COUNT; later++) {
        if (held[later]) {
            fprintf(stderr, "tarn: wrong order of locks: %s is taken under %s\n", name,
                    held[later]);
            abort();
        }
    }
    held[rank] = name;
}

static void note_release(enum lock_rank rank) {
    INVARIANT(held[rank]);
    if (CHECKS_ON)
        held[rank] = NULL;
}

void lock_destroy(struct lock *lock) {
    pthread_mutex_destroy(&lock->mutex);
}

void lock_take(struct lock *lock) {
    note_take(lock->rank, lock->name);
    pthread_mutex_lock(&lock->mutex);
}

void lock_release(struct lock *lock) {
    note_release(lock->rank);
    pthread_mutex_unlock(&lock->mutex);
}

void lock_wait(pthread_cond_t *cond, struct lock *lock) {
    note_release(lock->rank);
    note_take(lock->rank, lock->name);
    pthread_cond_wait(cond, &lock->mutex);
}

void lock_wait_us(pthread_cond_t *cond, struct lock *lock, int64_t us) {
    note_release(lock->rank);
    note_take(lock->rank, lock->name);
    struct timespec deadline = steady_deadline(us);
    pthread_cond_clockwait(cond, &lock->mutex, CLOCK_MONOTONIC, &deadline);
}

void rwlock_destroy(struct rwlock *lock) {
    pthread_rwlock_destroy(&lock->rwlock);
}

void rwlock_read(struct rwlock *lock) {
    note_take(lock->rank, lock->name);
    pthread_rwlock_rdlock(&lock->rwlock);
}

void rwlock_write(struct rwlock *lock) {
    note_take(lock->rank, lock->name);
    pthread_rwlock_wrlock(&lock->rwlock);
}

void rwlock_release(struct rwlock *lock) {
    note_release(lock->rank);
    pthread_rwlock_unlock(&lock->rwlock);
}
