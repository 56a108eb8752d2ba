#include "fs/pending.h"

#include "base/pool.h"
#include "fs/process.h"

#include <errno.h>

/* The kernel reports only a request's first signal, and a fatal one may follow a harmless one. So
 * the requests are looked at again and again, rather than when they are interrupted. */
enum { WATCH_INTERVAL_US = 50 * 1000 };

static void abandon(struct pending *pending, int error) {
    if (pending->abandoned)
        *pending->abandoned = true;
    fuse_reply_err(pending->req, error);
    pending->req = NULL;
    LIST_REMOVE(pending, link);
}

static void *watch(void *argument) {
    struct pendings *pendings = argument;
    lock_take(&pendings->lock);
    while (pendings->running) {
        struct pending *next;
        for (struct pending *pending = LIST_FIRST(&pendings->waiting); pending; pending = next) {
            next = LIST_NEXT(pending, link);
            if (fuse_req_interrupted(pending->req) &&
                thread_has_fatal_signal(fuse_req_ctx(pending->req)->pid))
                abandon(pending, EINTR);
        }
        pendings->idle = LIST_EMPTY(&pendings->waiting);
        while (pendings->idle && pendings->running)
            lock_wait(&pendings->wake, &pendings->lock);
        if (pendings->running)
            lock_wait_us(&pendings->wake, &pendings->lock, WATCH_INTERVAL_US);
    }
    lock_release(&pendings->lock);
    return NULL;
}

void pendings_init(struct pendings *pendings) {
    *pendings = (struct pendings){0};
    lock_init(&pendings->lock, LOCK_PENDING);
    pthread_cond_init(&pendings->wake, NULL);
    rwlock_init(&pendings->replying, LOCK_REPLYING);
}

void pendings_start(struct pendings *pendings) {
    pendings->running = true;
    pendings->watcher = thread_start("fuse-watch", watch, pendings);
}

void pendings_stop(struct pendings *pendings) {
    lock_take(&pendings->lock);
    pendings->running = false;
    while (!LIST_EMPTY(&pendings->waiting))
        abandon(LIST_FIRST(&pendings->waiting), EIO);
    pthread_cond_signal(&pendings->wake);
    lock_release(&pendings->lock);
    pthread_join(pendings->watcher, NULL);
    rwlock_write(&pendings->replying);
    rwlock_release(&pendings->replying);
}

void pendings_destroy(struct pendings *pendings) {
    rwlock_destroy(&pendings->replying);
    pthread_cond_destroy(&pendings->wake);
    lock_destroy(&pendings->lock);
}

void pending_add(struct pendings *pendings, struct pending *pending, fuse_req_t req) {
    lock_take(&pendings->lock);
    pending->req = req;
    LIST_INSERT_HEAD(&pendings->waiting, pending, link);
    if (pendings->idle) {
        pendings->idle = false;
        pthread_cond_signal(&pendings->wake);
    }
    lock_release(&pendings->lock);
}

fuse_req_t pending_take(struct pendings *pendings, struct pending *pending) {
    lock_take(&pendings->lock);
    fuse_req_t req = pending->req;
    if (req)
        LIST_REMOVE(pending, link);
    pending->req = NULL;
    lock_release(&pendings->lock);
    return req;
}

void pending_reply(struct pendings *pendings, struct pending *pending, const struct iovec *parts,
                   int count, int error) {
    rwlock_read(&pendings->replying);
    fuse_req_t req = pending_take(pendings, pending);
    if (req && error)
        fuse_reply_err(req, error);
    else if (req)
        fuse_reply_iov(req, parts, count);
    rwlock_release(&pendings->replying);
}
