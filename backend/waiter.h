/* backend/waiter.h: lets one thread keep several requests in flight, and take each as it ends. */
#pragma once

#include "backend/store.h"
#include "base/lock.h"

enum { WAITER_MAX_PENDING = 16 };

struct waiter {
    struct lock lock;
    pthread_cond_t changed;
    struct store_request *ended[WAITER_MAX_PENDING]; /* under `lock`, oldest first */
    size_t ended_count;
    size_t pending; /* submitted and not yet taken */
};

#define WAITER_INIT                                                                                \
    { .lock = LOCK_INITIALIZER(LOCK_WAITER), .changed = PTHREAD_COND_INITIALIZER }

/* Sets the request's done() and `context`. */
void waiter_submit(struct waiter *waiter, struct store *store, struct store_request *request);
/* Waits for a request to end. NULL if none is pending. */
struct store_request *waiter_take(struct waiter *waiter);
