#include "base/lock.h"

#include "base/clock.h"

void lock_init(struct lock *lock, enum lock_rank rank) {
    pthread_mutex_init(&lock->mutex, NULL);
    lock->rank = rank;
}

void lock_destroy(struct lock *lock) {
    pthread_mutex_destroy(&lock->mutex);
}

void lock_take(struct lock *lock) {
    pthread_mutex_lock(&lock->mutex);
}

void lock_release(struct lock *lock) {
    pthread_mutex_unlock(&lock->mutex);
}

void lock_wait(pthread_cond_t *cond, struct lock *lock) {
    pthread_cond_wait(cond, &lock->mutex);
}

void lock_wait_us(pthread_cond_t *cond, struct lock *lock, int64_t us) {
    struct timespec deadline = steady_deadline(us);
    pthread_cond_clockwait(cond, &lock->mutex, CLOCK_MONOTONIC, &deadline);
}
