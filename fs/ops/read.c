#include "fs/ops/ops.h"

#include "base/log.h"
#include "base/mem.h"
#include "base/pool.h"
#include "fs/meters.h"
#include "fs/ops/edit.h"
#include "fs/posix.h"

#include <errno.h>
#include <unistd.h>

struct reading {
    struct fs *fs;
    struct pending pending;
    struct ask ask;
    struct handle *handle; /* the kernel's hold on it may end with the reply */
    const struct pin *pin; /* that the cache was asked for */
    uint64_t offset, meter;
    size_t size;
    bool is_part; /* of a larger read, which the kernel sends one part after the other */
};

static void start(struct reading *reading);

/* Without the lock. */
static void finish(struct reading *reading, const struct iovec *parts, int count, int error) {
    pending_reply(&reading->fs->pendings, &reading->pending, parts, count, error);
    free(reading);
}

/* The version is gone. If this mount has moved or rewritten it, the read goes on at its new place.
 */
static void recover(void *argument) {
    struct reading *reading = argument;
    struct fs *fs = reading->fs;
    struct handle *handle = reading->handle;
    tree_lock(&fs->tree);
    int result = path_locks_wait_for(&fs->tree, handle->node, &reading->ask);
    bool moved_on =
        handle->node->edit || !handle_is_current(fs, handle) || handle->pin != reading->pin;
    if (result == 0 && moved_on) {
        start(reading);
    } else {
        if (result == 0)
            node_went_stale(fs, handle->node);
        tree_unlock(&fs->tree);
        finish(reading, NULL, 0, result ? result : ESTALE);
    }
    tree_lock(&fs->tree);
    handle_release(fs, handle);
    tree_unlock(&fs->tree);
}

/* The handle can be touched only if the request has not been answered: then it is still open. */
static bool start_recovery(struct reading *reading) {
    struct fs *fs = reading->fs;
    tree_lock(&fs->tree);
    fuse_req_t req = fs->ending ? NULL : pending_take(&fs->pendings, &reading->pending);
    bool recovers = req && reading->handle->node;
    if (req)
        pending_add(&fs->pendings, &reading->pending, req);
    if (recovers) {
        reading->handle->holds++;
        pool_submit(fs->workers, recover, reading);
    }
    tree_unlock(&fs->tree);
    return recovers;
}

static void on_read(void *context, const struct iovec *parts, int count,
                    const struct cache_origin *origin, const struct err *err) {
    struct reading *reading = context;
    if (!err) {
        if (reading->meter)
            meters_add(reading->fs->parts.meters, reading->meter, origin);
        /* During a download the cores have better things to do. */
        if (reading->is_part && origin->store == 0)
            session_expect_request();
        finish(reading, parts, count, 0);
    } else if (!version_is_gone(err)) {
        if (err->code != ERR_CANCELLED)
            log_warn("%s", err->msg);
        finish(reading, NULL, 0, err->code == ERR_DENIED ? EACCES : EIO);
    } else if (!start_recovery(reading)) {
        finish(reading, NULL, 0, ESTALE);
    }
}

static void read_staged(struct reading *reading, struct edit *edit) {
    struct fs *fs = reading->fs;
    edit->holds++;
    tree_unlock(&fs->tree);
    struct iovec part = {.iov_base = xmalloc(reading->size)};
    struct err err;
    int rc =
        staged_read(edit->file, reading->offset, part.iov_base, reading->size, &part.iov_len, &err);
    tree_lock(&fs->tree);
    edit_release(fs, edit);
    tree_unlock(&fs->tree);
    finish(reading, &part, 1, rc < 0 ? errno_of(&err) : 0);
    free(part.iov_base);
}

/* Is called with the lock, and returns without it. */
static void start(struct reading *reading) {
    struct fs *fs = reading->fs;
    struct handle *handle = reading->handle;
    const struct node *node = handle->node;
    while (node && !node->edit && !handle_is_current(fs, handle))
        handle_pin_node(fs, handle);
    if (node && node->edit) {
        read_staged(reading, node->edit);
        return;
    }
    reading->pin = handle->pin;
    tree_unlock(&fs->tree);
    cache_read(reading->pin->file, reading->offset, reading->size, on_read, reading);
}

void read_file(struct fs *fs, fuse_req_t req, struct handle *handle, uint64_t offset, size_t size) {
    struct reading *reading = xmalloc(sizeof *reading);
    *reading = (struct reading){
        .fs = fs,
        .pending.abandoned = &reading->ask.abandoned,
        .ask.may_wait = true,
        .handle = handle,
        .offset = offset,
        .size = size,
    };
    tree_lock(&fs->tree);
    reading->meter = handle->meter;
    reading->is_part = handle->direct && size > CACHE_KERNEL_REQUEST - (size_t)getpagesize();
    handle->holds++;
    pending_add(&fs->pendings, &reading->pending, req);
    start(reading);
    tree_lock(&fs->tree);
    handle_release(fs, handle);
    tree_unlock(&fs->tree);
}
