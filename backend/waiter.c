#include "backend/waiter.h"

#include <assert.h>

static void note_end(struct store_request *request) {
    struct waiter *waiter = request->context;
    lock_take(&waiter->lock);
    waiter->ended[waiter->ended_count++] = request;
    pthread_cond_signal(&waiter->changed);
    lock_release(&waiter->lock);
}

void waiter_submit(struct waiter *waiter, struct store *store, struct store_request *request) {
    assert(waiter->pending < WAITER_MAX_PENDING);
    waiter->pending++;
    request->done = note_end;
    request->context = waiter;
    store->submit(store, request);
}

struct store_request *waiter_take(struct waiter *waiter) {
    if (waiter->pending == 0)
        return NULL;
    lock_take(&waiter->lock);
    while (waiter->ended_count == 0)
        lock_wait(&waiter->changed, &waiter->lock);
    struct store_request *request = waiter->ended[0];
    waiter->ended_count--;
    for (size_t i = 0; i < waiter->ended_count; i++)
        waiter->ended[i] = waiter->ended[i + 1];
    lock_release(&waiter->lock);
    waiter->pending--;
    return request;
}
