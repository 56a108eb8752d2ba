/* fs/ops/call.h: one request from the kernel, from its arrival to its reply.
 *
 * An operation is a function that runs with the tree locked, and returns 0, an errno, or MUST_WAIT.
 * It is first tried on the thread that read the request. After MUST_WAIT it is run again from the
 * start on a worker, where it may wait, so it must have changed nothing that it cannot repeat. */
#pragma once

#include "fs/ops/handle.h"

enum reply_kind {
    REPLY_OK,
    REPLY_ENTRY,
    REPLY_ATTR,
    REPLY_OPEN,
    REPLY_CREATE,
    REPLY_WRITTEN,
    REPLY_LINK,
    REPLY_BYTES
};

/* What an operation that returns 0 leaves to be sent, once the tree is unlocked. */
struct reply {
    enum reply_kind kind;
    struct fuse_entry_param entry; /* REPLY_ATTR uses its attributes */
    struct handle *handle;         /* newly opened */
    bool unconfirmed;              /* the store has yet to show that it has the handle's version */
    int error;                     /* of that attempt */
    struct fuse_file_info info;
    char *bytes; /* from malloc */
    size_t size;
};

struct call {
    struct fs *fs;
    struct fuse_ctx caller;
    struct ask ask;

    /* The arguments. The call keeps them alive, even if its caller is killed. */
    struct node *node, *new_folder;
    struct handle *handle;
    const char *name, *new_name;
    const void *bytes;
    size_t size;
    uint64_t offset;
    unsigned flags;
    struct stat attributes;

    struct reply reply;

    int (*operation)(struct call *call);
    fuse_req_t req; /* NULL while it is pending */
    struct pending pending;
};

/* These two are called without the lock. `node` is 0, or one that is not the views'. */
struct call call_of(fuse_req_t req, fuse_ino_t node);
void call_run(struct call *call, int (*operation)(struct call *call));

/* For an operation whose reply cannot be taken back: from now on the reply will be sent. False if
 * the caller has been killed. */
bool call_commit(struct call *call);

/* Each returns 0. */
int reply_entry(struct call *call, struct found found);
int reply_open(struct call *call, struct handle *handle);
int reply_attributes(struct call *call, struct node *node);
