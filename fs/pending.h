/* fs/pending.h: requests that wait for their reply. The kernel lets no process die while one
 * of its requests is open, so a request whose caller has been killed is answered from here.
 * Threads: any call may overlap any other, except those named pendings_*(). */
#ifndef TARN_FS_PENDING_H
#define TARN_FS_PENDING_H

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
    pthread_mutex_t lock;
    pthread_cond_t wake;
    LIST_HEAD(, pending) waiting;
    pthread_t watcher;
    bool running, idle;
};

void pendings_init(struct pendings *pendings);
void pendings_start(struct pendings *pendings);
/* Answers what still waits with EIO. pending_take() may still be called. */
void pendings_stop(struct pendings *pendings);
void pendings_destroy(struct pendings *pendings);

void pending_add(struct pendings *pendings, struct pending *pending, fuse_req_t req);
/* The request, for the caller to reply to, or NULL if it has been answered. */
fuse_req_t pending_take(struct pendings *pendings, struct pending *pending);

#endif
