#include "fs/ops/ops.h"

#include "fs/ops/access.h"
#include "fs/ops/change.h"
#include "fs/ops/edit.h"
#include "fs/process.h"

#include <errno.h>

/* Unlocks. The pages of a mapping are written by the kernel, on behalf of whoever maps the file. If
 * a mapper has closed its descriptor, nothing else tells of its death. */
static void note_mapped_write(struct fs *fs, struct handle *handle) {
    handle->mapped = true;
    if (!handle->flushed)
        return;
    pid_t opener = handle->opener;
    uint64_t inode = handle->node->inode;
    bool known = handle->orphaned;
    tree_unlock(&fs->tree);
    bool orphaned = process_is_exiting_by_signal(opener) &&
                    (known || process_children(opener, inode) != CHILD_MAPS_FILE);
    tree_lock(&fs->tree);
    handle->orphaned = orphaned;
}

int op_write(struct call *call) {
    struct fs *fs = call->fs;
    if (call->flags)
        note_mapped_write(fs, call->handle);
    pid_t process = call->flags ? -1 : handle_note_author(fs, call->handle, call->caller.pid);
    int result = edit_write(fs, call->node, call->offset, call->bytes, call->size, &call->ask);
    if (call->ask.abandoned && !call->flags)
        handles_note_death(fs, call->node, process, true);
    if (result == 0)
        call->reply = (struct reply){REPLY_WRITTEN, .size = call->size};
    return result;
}

static int store_for(struct call *call) {
    int result = edit_store(call->fs, call->node, &call->ask);
    const struct edit *edit = call->node->edit;
    /* A write that has waited for the upload still needs its author. */
    if (result == 0 && edit && !edit_is_dirty(edit) && edit->altering == 0)
        handle_forget_authors(call->handle);
    return result;
}

static bool is_still_empty(const struct handle *handle) {
    return handle->emptied && handle->node->size == 0;
}

/* The process may have the file open several times, and its first flush stands for all.
 *
 * The kernel does not say who changed a mapped page. It was this process for certain only if it
 * opened the file, and has no child. A child that does not map the file may still have a
 * descriptor, so then the release decides. It does so too for a child that was left an empty file
 * to write. */
static void note_death(struct call *call, pid_t process) {
    struct fs *fs = call->fs;
    bool wrote = false, mapped = false, shared = false;
    const struct handle *handle;
    LIST_FOREACH (handle, &fs->handles, link) {
        bool opened = handle->opener == process;
        if (handle->node != call->node || !handle->writable)
            continue;
        if (handle_has_author(handle, process) ||
            (opened && (handle->mapped || is_still_empty(handle)))) {
            wrote = true;
            mapped |= handle->mapped;
            shared |= handle->mapped && !opened;
        }
    }
    call->handle->orphaned |= !wrote && is_still_empty(call->handle);
    if (mapped && !shared) {
        uint64_t inode = call->node->inode;
        tree_unlock(&fs->tree);
        enum children children = process_children(process, inode);
        tree_lock(&fs->tree);
        shared = children != NO_CHILD;
        call->handle->orphaned = children == NO_CHILD_MAPS_FILE;
    }
    handles_note_death(fs, call->node, process, wrote && !shared);
}

/* A process that cannot be seen, for want of a descriptor too, is 0 and may be any of them. */
static bool may_have_written(const struct handle *handle, pid_t process) {
    return handle->mapped || handle_has_author(handle, process) || handle_has_author(handle, 0) ||
           (process == 0 && handle->author_count > 0);
}

/* The kernel sends a flush for every descriptor that is closed: also when a forked child exits,
 * when a shell has set up a redirection, and when a writer is killed halfway. */
int op_flush(struct call *call) {
    struct fs *fs = call->fs;
    struct node *node = call->node;
    struct handle *handle = call->handle;
    handle->flushed = true;
    if (!handle->writable || !node->edit || !edit_is_dirty(node->edit)) {
        handle->orphaned = false;
        return 0;
    }
    if (call->ask.may_wait) {
        int result = store_for(call);
        if (result != 0)
            edit_give_up(fs, node);
        return result;
    }

    tree_unlock(&fs->tree);
    struct closer closer = process_closer(call->caller.pid);
    tree_lock(&fs->tree);
    if (closer.died) {
        note_death(call, closer.process);
        return 0;
    }
    handle->orphaned = false;
    return may_have_written(handle, closer.process) ? store_for(call) : 0;
}

int op_fsync(struct call *call) {
    struct node *node = call->node;
    if (node->size > 0)
        return store_for(call);
    char *key = node_key(&call->fs->tree.nodes, node);
    bool is_empty_commit = key_is_commit(key);
    free(key);
    return is_empty_commit ? 0 : store_for(call);
}

/* Without a descriptor there will be no close, so the change is stored now. */
static int truncate_by_name(struct call *call, uint64_t size) {
    struct fs *fs = call->fs;
    struct node *node = call->node;
    if (!call->ask.may_wait)
        return MUST_WAIT;
    bool has_writers = node->writers > 0;
    struct handle *handle = handle_new(fs, node, true);
    int result = edit_truncate(fs, node, size, &call->ask);
    if (result == 0 && !has_writers)
        result = edit_store_or_drop(fs, node, &call->ask);
    handle_release(fs, handle);
    return result;
}

static int set_size(struct call *call) {
    uint64_t size = (uint64_t)call->attributes.st_size;
    if (size == call->node->size && !call->node->edit)
        return 0;
    if (!call->handle)
        return truncate_by_name(call, size);
    pid_t process = handle_note_author(call->fs, call->handle, call->caller.pid);
    int result = edit_truncate(call->fs, call->node, size, &call->ask);
    if (call->ask.abandoned)
        handles_note_death(call->fs, call->node, process, true);
    return result;
}

static int set_permissions(struct call *call) {
    const struct stat *wanted = &call->attributes;
    if (!(call->flags & (FUSE_SET_ATTR_UID | FUSE_SET_ATTR_GID | FUSE_SET_ATTR_MODE)))
        return 0;
    return access_change(
        call,
        (struct permissions){call->flags & FUSE_SET_ATTR_UID ? wanted->st_uid : (uid_t)-1,
                             call->flags & FUSE_SET_ATTR_GID ? wanted->st_gid : (gid_t)-1,
                             call->flags & FUSE_SET_ATTR_MODE ? wanted->st_mode : (mode_t)-1});
}

/* An object's age protects it from the reaper, so a time stays in this mount. */
static void set_time(struct call *call) {
    struct fs *fs = call->fs;
    struct node *node = call->node;
    const struct stat *wanted = &call->attributes;
    if (call->flags & FUSE_SET_ATTR_MTIME_NOW) {
        node->mtime_ms = fs->clock->now_ms(fs->clock);
    } else if (call->flags & FUSE_SET_ATTR_MTIME) {
        int64_t limit = INT64_MAX / SECOND_MS - 1;
        int64_t seconds = wanted->st_mtim.tv_sec > limit ? limit : wanted->st_mtim.tv_sec;
        node->mtime_ms =
            (seconds < -limit ? -limit : seconds) * SECOND_MS + wanted->st_mtim.tv_nsec / 1000000;
    }
    if (call->flags & (FUSE_SET_ATTR_MTIME | FUSE_SET_ATTR_MTIME_NOW))
        node_keep(&fs->tree.nodes, node, KEEP_INODE);
}

int op_setattr(struct call *call) {
    if (node_is_gone(call->node))
        return ESTALE;
    int result = call->flags & FUSE_SET_ATTR_SIZE ? set_size(call) : 0;
    if (result == 0)
        result = set_permissions(call);
    if (result != 0)
        return result;
    set_time(call);
    return reply_attributes(call, call->node);
}
