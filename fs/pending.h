/* fs/pending.h: requests that wait for their reply. The kernel lets no process die while one
 * of its requests is open, so a request whose caller has been killed is answered from here.
 * Threads: any call may overlap any other, except those named pendings_*(). */
#pragma once

#include "base/lock.h"

#include <fuse_lowlevel.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/queue.h>

struct pending {
    LIST_ENTRY(pending) link;
    fuse_req_t req;         /* NULL once someone has taken it */
    atomic_bool *abandoned; /* optional: set if it is answered from here */
};

struct pendings {
    struct lock lock;
    pthread_cond_t wake;
    struct rwlock replying; /* each pending_reply() holds it for reading */
    LIST_HEAD(, pending) waiting;
    pthread_t watcher;
    bool running, idle;
};

void pendings_init(struct pendings *pendings);
void pendings_start(struct pendings *pendings);
/* Answers what still waits with EIO, and outlasts each pending_reply() that is under way. That and
 * pending_take() may still be called. */
void pendings_stop(struct pendings *pendings);
void pendings_destroy(struct pendings *pendings);

void pending_add(struct pendings *pendings, struct pending *pending, fuse_req_t req);
/* The request, for the caller to reply to, or NULL if it has been answered. Only for a thread
 * that ends before the session does. */
fuse_req_t pending_take(struct pendings *pendings, struct pending *pending);
/* Replies with `error`, or else the parts, unless it has been answered. For any thread. */
void pending_reply(struct pendings *pendings, struct pending *pending, const struct iovec *parts,
                   int count, int error);
