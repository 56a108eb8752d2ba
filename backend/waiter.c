#include "backend/waiter.h"

#include <assert.h>

static void note_end(struct store_request *request) {
    struct waiter *waiter = request->context;
    pthread_mutex_lock(&waiter->lock);
    waiter->ended[waiter->ended_count++] = request;
    pthread_cond_signal(&waiter->changed);
    pthread_mutex_unlock(&waiter->lock);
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
    pthread_mutex_lock(&waiter->lock);
    while (waiter->ended_count == 0)
        pthread_cond_wait(&waiter->changed, &waiter->lock);
    struct store_request *request = waiter->ended[0];
    waiter->ended_count--;
    for (size_t i = 0; i < waiter->ended_count; i++)
        waiter->ended[i] = waiter->ended[i + 1];
    pthread_mutex_unlock(&waiter->lock);
    waiter->pending--;
    return request;
}
