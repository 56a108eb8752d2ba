/* fs/ops/notifier.h: makes the kernel drop names: those that lead elsewhere now, and the oldest
 * when it knows too many, since each costs the daemon a node.
 *
 * To drop a name the kernel may lock its folder, which a request in flight may hold. So that is
 * done by a thread that nothing else waits for. Threads: as in fs/ops/mount.h. */
#pragma once

#include "fs/tree/nodes.h"

#include <pthread.h>

enum withdrawal {
    WITHDRAW_NOW,
    /* The name stays in the kernel until it is next looked at, so that a rename or link of a file
     * whose upload failed still reaches the daemon, and gets the reason. */
    WITHDRAW_WHEN_ASKED,
};

struct notifier {
    struct fs *fs;
    pthread_t thread;
    pthread_cond_t wake;
    bool running;
    int64_t review_us; /* when the shared listings are next due; 0: there are none */
    bool cannot_prune; /* the thread's own */
    struct notice *notices;
    size_t notice_count;
};

/* These two are called without the lock. Requests must still be served during notifier_stop(). */
void notifier_start(struct notifier *notifier);
void notifier_stop(struct notifier *notifier);

/* Unlocks. From now on stat() and open() of the node's name come to the daemon. */
void notifier_withdraw(struct notifier *notifier, const struct node *node,
                       enum withdrawal withdrawal);
/* Unlocks. The next stat() of the node comes to the daemon. */
void notifier_drop_attributes(struct notifier *notifier, const struct node *node);
/* Unlocks. The next reading of the folder comes to the daemon. */
void notifier_drop_listing(struct notifier *notifier, uint64_t folder_id);
/* To be called when a folder has been opened that shares the kernel's copy of its names. */
void notifier_start_reviews(struct notifier *notifier);
/* The kernel soon drops the node's name. Set `in_use` unless nothing may have it open. */
void notifier_expire(struct notifier *notifier, const struct node *node, bool in_use);
/* To be called when the kernel has been told of a node. */
void notifier_check_crowding(struct notifier *notifier);
/* Whether the kernel learns nodes faster than it forgets them. */
bool notifier_is_behind(const struct notifier *notifier);
