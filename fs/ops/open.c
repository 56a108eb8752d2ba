#include "fs/ops/ops.h"

#include "backend/local/entries.h"
#include "base/mem.h"
#include "base/text.h"
#include "fs/meters.h"
#include "fs/ops/change.h"
#include "fs/ops/edit.h"
#include "fs/process.h"

#include <errno.h>
#include <limits.h>
#include <unistd.h>

static bool is_for_writing(unsigned flags) {
    return (flags & O_ACCMODE) != O_RDONLY || (flags & O_TRUNC);
}

/* Unlocks. */
static void note_opener(struct call *call, struct handle *handle, bool emptied) {
    struct fs *fs = call->fs;
    tree_unlock(&fs->tree);
    uint64_t meter = meters_tag(fs->parts.meters, call->caller.pid);
    pid_t process = handle->writable ? process_of(call->caller.pid) : -1;
    tree_lock(&fs->tree);
    handle->meter = meter;
    handle->opener = process;
    handle->opening_thread = call->caller.pid;
    handle->emptied = emptied;
}

/* A writer that adds to a file must start from the version that the store has now: it is `strict`.
 * For a reader, one within the TTL will do. */
static int check_is_current(struct call *call, bool strict) {
    struct node *node = call->node;
    if (node_has_changes(node) || !node->attached)
        return 0;
    struct found found;
    struct node *folder = node->parent;
    char name[NAME_MAX + 1];
    stpcpy(name, node->name);
    node->awaits_stat = false;
    node_hold(folder);
    call->ask.strict = strict;
    int result = tree_lookup(&call->fs->tree, folder, name, &call->ask, &found);
    node_release(&call->fs->tree.nodes, found.node);
    node_release(&call->fs->tree.nodes, folder);
    return result == ENOENT ? 0 : result;
}

static int check_may_open(struct call *call) {
    struct tree *tree = &call->fs->tree;
    const struct node *node = call->node;
    int result = 0;
    if (is_for_writing(call->flags) && !(call->flags & O_TRUNC))
        result = check_is_current(call, true);
    else if (node->unchecked || call->ask.may_wait)
        result = is_for_writing(call->flags) ? 0 : check_is_current(call, false);
    bool is_commit = false;
    if (result == 0 && (tree->claims || (call->flags & O_TRUNC))) {
        char *key = node_key(&tree->nodes, node);
        is_commit = key_is_commit(key);
        result = path_locks_wait_for_claim(tree, key, &call->ask);
        if (result == 0 && (call->flags & O_TRUNC))
            result = change_admit(call->fs, key, NULL);
        free(key);
    }
    if (result != 0)
        return result;
    if (node_is_stand_in(node))
        failures_review(call->fs);
    if (!node->attached)
        return ESTALE;
    if (node_is_stand_in(node) && !(call->flags & O_TRUNC))
        return EIO;
    /* Hadoop answers a refused rename by copying over the winner's commit. */
    return is_commit && (call->flags & O_TRUNC) && (node->etag || node->size > 0) ? EEXIST : 0;
}

int op_open(struct call *call) {
    struct fs *fs = call->fs;
    struct node *node = call->node;
    bool writable = is_for_writing(call->flags);
    bool empties = call->flags & O_TRUNC;
    if (writable && !fs->writer)
        return EROFS;
    int result = check_may_open(call);
    if (result != 0)
        return result;

    struct handle *handle = handle_new(fs, node, writable);
    if (empties)
        result = edit_truncate(fs, node, 0, &call->ask);
    else if (!writable && !node->edit)
        handle_pin_node(fs, handle);
    if (result != 0) {
        handle_release(fs, handle);
        return result;
    }
    if (empties)
        node->edit->replaces = true;
    note_opener(call, handle, empties);
    call->reply.unconfirmed = handle->pin && !node->paged && cache_file_is_cold(handle->pin->file);
    return reply_open(call, handle);
}

/* The kernel has checked the permissions that the key has now, which say nothing of a version that
 * has gone but may still be cached. */
static int check_view_is_current(struct call *call, const char *key, const char *etag) {
    struct names *names = &call->fs->tree.names;
    if (call->fs->source->directory)
        return local_has_version(call->fs->source->directory, key, etag) ? 0 : ESTALE;
    char *prefix = xstrndup(key, key_folder_length(key));
    int result = 0;
    while (result == 0) {
        struct known known;
        int64_t expires_us;
        bool is_fresh = names_know(names, prefix, key_name(key), &known, &expires_us) &&
                        expires_us >= call->ask.at_us;
        if (is_fresh && known.kind == NAME_FILE && text_equal(known.etag, etag))
            break;
        result = is_fresh && known.at_us >= call->ask.at_us
                     ? ESTALE
                     : names_refresh(names, prefix, key_name(key), NAME_FILE, &call->ask, false);
    }
    free(prefix);
    return result;
}

int op_open_view(struct call *call) {
    struct fs *fs = call->fs;
    bool is_guest = call->caller.uid != 0 && call->caller.uid != geteuid();
    int result = is_guest ? check_view_is_current(call, call->name, call->new_name) : 0;
    if (result == 0)
        result = path_locks_wait_for_claim(&fs->tree, call->name, &call->ask);
    if (result != 0)
        return result;
    struct object object = {(char *)call->name, (char *)call->new_name, call->offset, 0};
    struct handle *handle = handle_new(fs, NULL, false);
    handle->view_key = object.key;
    handle_pin(fs, handle, &object);
    handle->view_key = NULL;
    note_opener(call, handle, false);
    return reply_open(call, handle);
}

/* The kernel has just looked the name up, and keeps others from making it meanwhile. Whether
 * another host has made it is settled when the file is stored. */
static int make_file(struct call *call, struct node **out) {
    struct fs *fs = call->fs;
    int result = change_check_name(fs, call->node, call->name);
    if (result != 0)
        return result;
    char *key = node_child_key(&fs->tree.nodes, call->node, call->name, false);
    struct edit *edit = NULL;
    /* An empty marker is stored after its close, so only here can its writer be told. */
    result = change_admit(fs, key, NULL);
    if (result == 0)
        result = edit_new(fs, key, &edit);
    if (result == 0)
        markers_note_begun(fs, key);
    free(key);
    if (result != 0)
        return result;
    edit->exclusive = call->flags & O_EXCL;
    edit->replaces = call->flags & O_TRUNC;
    edit->touched = !edit->replaces;
    change_vacate(fs, call->node, call->name);
    *out = change_add_node(call, call->node, call->name, call->attributes.st_mode);
    edit_attach(fs, *out, edit);
    return 0;
}

int op_create(struct call *call) {
    struct fs *fs = call->fs;
    struct node *node;
    int result = make_file(call, &node);
    if (result != 0)
        return result;
    struct handle *handle = handle_new(fs, node, true);
    note_opener(call, handle, true);
    reply_entry(call, tree_vouch(&fs->tree, node));
    reply_open(call, handle);
    call->reply.kind = REPLY_CREATE;
    node_release(&fs->tree.nodes, node);
    return 0;
}

int op_mknod(struct call *call) {
    struct fs *fs = call->fs;
    if (!S_ISREG(call->attributes.st_mode))
        return ENOTSUP;
    if (!call->ask.may_wait)
        return MUST_WAIT;
    struct node *node;
    call->flags = O_EXCL;
    int result = make_file(call, &node);
    if (result != 0)
        return result;
    result = edit_store_or_drop(fs, node, &call->ask);
    if (result == 0)
        reply_entry(call, tree_vouch(&fs->tree, node));
    node_release(&fs->tree.nodes, node);
    return result;
}

/* Unlocks. The kernel checks a file's permissions after it has been made or emptied. If the opener
 * is killed meanwhile it gets no descriptor, so no flush tells of its death. */
static void note_if_open_was_cut_short(struct fs *fs, struct handle *handle) {
    pid_t opener = handle->opener;
    if (!handle->emptied || handle->flushed || opener <= 0)
        return;
    tree_unlock(&fs->tree);
    bool killed = thread_is_ending(handle->opening_thread);
    tree_lock(&fs->tree);
    if (killed && handle->node->size == 0)
        handles_note_death(fs, handle->node, opener, true);
}

int op_release(struct call *call) {
    note_if_open_was_cut_short(call->fs, call->handle);
    if (call->handle->orphaned) {
        call->handle->opener = -1; /* it has no descriptor left, so it is no heir */
        handles_note_death(call->fs, call->node, -1, true);
    }
    handle_bequeath_pages(call->fs, call->handle);
    call->handle->released = true;
    handle_release(call->fs, call->handle);
    return 0;
}
