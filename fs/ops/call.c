#include "fs/ops/call.h"

#include "base/mem.h"
#include "base/pool.h"
#include "fs/ops/edit.h"

#include <errno.h>

struct call call_of(fuse_req_t req, fuse_ino_t node) {
    struct fs *fs = fuse_req_userdata(req);
    return (struct call){
        .fs = fs,
        .caller = *fuse_req_ctx(req),
        .ask.at_us = fs->clock->steady_us(fs->clock),
        .node = node ? node_of(fs, node) : NULL,
        .req = req,
    };
}

bool call_commit(struct call *call) {
    if (!call->req)
        call->req = pending_take(&call->fs->pendings, &call->pending);
    return call->req != NULL;
}

int reply_entry(struct call *call, struct found found) {
    call->reply.kind = REPLY_ENTRY;
    call->reply.entry = node_entry(call->fs, found);
    return 0;
}

int reply_attributes(struct call *call, struct node *node) {
    call->reply.kind = REPLY_ATTR;
    call->reply.entry.attr = node_stat(call->fs, node);
    call->reply.entry.attr_timeout = node_stat_timeout(call->fs, node);
    return 0;
}

int reply_open(struct call *call, struct handle *handle) {
    handle->direct = !handle->writable && handle->pin && session_maps_direct_files() &&
                     cache_file_skips_kernel(handle->pin->file);
    call->reply.kind = REPLY_OPEN;
    call->reply.handle = handle;
    call->reply.info = (struct fuse_file_info){
        .fh = (uintptr_t)handle,
        .keep_cache = true,
        .direct_io = handle->direct,
        .noflush = !handle->writable,
    };
    return 0;
}

static int send_success(fuse_req_t req, const struct reply *reply) {
    switch (reply->kind) {
    case REPLY_ENTRY:
        return fuse_reply_entry(req, &reply->entry);
    case REPLY_ATTR:
        return fuse_reply_attr(req, &reply->entry.attr, reply->entry.attr_timeout);
    case REPLY_OPEN:
        return fuse_reply_open(req, &reply->info);
    case REPLY_CREATE:
        return fuse_reply_create(req, &reply->entry, &reply->info);
    case REPLY_WRITTEN:
        return fuse_reply_write(req, reply->size);
    case REPLY_LINK:
        return fuse_reply_readlink(req, reply->bytes);
    case REPLY_BYTES:
        return fuse_reply_buf(req, reply->bytes, reply->size);
    default:
        return fuse_reply_err(req, 0);
    }
}

/* The kernel never got these, so it will never give them back. */
static void take_back(struct fs *fs, const struct reply *reply) {
    tree_lock(&fs->tree);
    if (reply->handle) {
        struct node *node = reply->handle->node;
        if (node && reply->handle->emptied)
            handles_note_death(fs, node, reply->handle->opener, true);
        handle_release(fs, reply->handle);
    }
    if (reply->entry.ino)
        node_forget(&fs->tree.nodes, node_of(fs, reply->entry.ino), 1);
    tree_unlock(&fs->tree);
}

static void send_reply(struct call *call, int result) {
    if (result != 0) {
        if (call_commit(call))
            fuse_reply_err(call->req, result);
    } else if (!call_commit(call) || send_success(call->req, &call->reply) != 0) {
        take_back(call->fs, &call->reply);
    }
    free(call->reply.bytes);
}

static void finish_open(void *argument) {
    struct call *call = argument;
    struct fs *fs = call->fs;
    struct handle *handle = call->reply.handle;
    int result = call->reply.error;
    tree_lock(&fs->tree);
    if (result == ESTALE)
        result = handle_follow(fs, handle, handle->pin, &call->ask);
    if (result != 0)
        handle_release(fs, handle);
    tree_unlock(&fs->tree);
    send_reply(call, result);
    free(call);
}

static void on_confirmed(void *context, const struct iovec *parts, int count,
                         const struct cache_origin *origin, const struct err *err) {
    (void)origin;
    struct call *call = context;
    struct fs *fs = call->fs;
    rwlock_read(&fs->pendings.replying);
    bool sent = !err && call_commit(call) && send_success(call->req, &call->reply) == 0;
    rwlock_release(&fs->pendings.replying);
    if (sent) {
        free(call);
        return;
    }
    call->req = NULL;
    call->reply.error = err ? errno_of_read(err) : 0;
    tree_lock(&fs->tree);
    bool ending = fs->ending;
    if (!ending)
        pool_submit(fs->workers, finish_open, call);
    tree_unlock(&fs->tree);
    if (ending) {
        pending_reply(&fs->pendings, &call->pending, parts, count, EIO);
        free(call);
    }
}

static void make_pending(struct call *call) {
    fuse_req_t req = call->req;
    call->ask.may_wait = true;
    call->req = NULL;
    call->pending = (struct pending){.abandoned = &call->ask.abandoned};
    pending_add(&call->fs->pendings, &call->pending, req);
}

/* A reader may rely on the size that it is told once a file is open, so only an open can still
 * change to a newer version: after ESTALE the kernel looks the name up and repeats it. The open of
 * a file that no cache has therefore waits for the request that its first read would make. */
static void conclude(struct call *call, int result) {
    if (result != 0 || !call->reply.unconfirmed || !call_commit(call)) {
        send_reply(call, result);
        return;
    }
    struct call *waiting = xmalloc(sizeof *waiting);
    *waiting = *call;
    make_pending(waiting);
    cache_file_confirm(call->reply.handle->pin->file, on_confirmed, waiting);
}

static void begin_wait(struct node *node) {
    if (!node)
        return;
    node_hold(node);
    node->waiting++;
}

static void end_wait(struct fs *fs, struct node *node) {
    if (!node)
        return;
    node->waiting--;
    node_release(&fs->tree.nodes, node);
}

static void run_on_worker(void *argument) {
    struct call *call = argument;
    struct fs *fs = call->fs;
    tree_lock(&fs->tree);
    int result = call->ask.abandoned ? EINTR : call->operation(call);
    /* The kernel's own reference to the handle lasts until the reply, and should be the last. */
    handle_release(fs, call->handle);
    tree_unlock(&fs->tree);
    conclude(call, result);
    tree_lock(&fs->tree);
    end_wait(fs, call->node);
    end_wait(fs, call->new_folder);
    tree_unlock(&fs->tree);
    free(call);
}

static const void *append(char **space, const void *bytes, size_t size) {
    if (!bytes)
        return NULL;
    void *copy = memcpy(*space, bytes, size);
    *space += size;
    return copy;
}

static void defer(const struct call *tried) {
    size_t name_size = tried->name ? strlen(tried->name) + 1 : 0;
    size_t new_name_size = tried->new_name ? strlen(tried->new_name) + 1 : 0;
    size_t bytes_size = tried->bytes ? tried->size : 0;
    struct call *call = xmalloc(sizeof *call + name_size + new_name_size + bytes_size);
    *call = *tried;
    char *space = (char *)(call + 1);
    call->name = append(&space, tried->name, name_size);
    call->new_name = append(&space, tried->new_name, new_name_size);
    call->bytes = append(&space, tried->bytes, bytes_size);
    make_pending(call);
    pool_submit(call->fs->workers, run_on_worker, call);
}

void call_run(struct call *call, int (*operation)(struct call *call)) {
    struct fs *fs = call->fs;
    call->operation = operation;
    tree_lock(&fs->tree);
    int result = operation(call);
    if (result == MUST_WAIT) {
        begin_wait(call->node);
        begin_wait(call->new_folder);
        if (call->handle)
            call->handle->holds++;
    }
    tree_unlock(&fs->tree);
    if (result == MUST_WAIT)
        defer(call);
    else
        conclude(call, result);
}
