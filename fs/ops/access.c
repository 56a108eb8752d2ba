#include "fs/ops/access.h"

#include "backend/local/entries.h"
#include "base/log.h"
#include "base/text.h"
#include "fs/modes.h"
#include "fs/ops/edit.h"
#include "gc/model/reserved.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* No file is ever set-user-id or set-group-id; see fs/session.c. */
enum { FILE_MODE_BITS = 01777, FOLDER_MODE_BITS = 07777 };

static mode_t mode_bits(bool is_folder) {
    return is_folder ? FOLDER_MODE_BITS : FILE_MODE_BITS;
}

static struct permissions defaults(const struct fs *fs, bool is_folder) {
    const struct fs_options *options = fs->options;
    return (struct permissions){options->uid, options->gid,
                                is_folder ? options->dir_mode : options->file_mode};
}

static struct permissions private_to_mount(bool is_folder) {
    return (struct permissions){geteuid(), getegid(), is_folder ? 0700 : 0600};
}

/* An option that the user gave stands in for what the directory says, but never opens what is not
 * open to all there. */
static struct permissions shown_for(const struct fs *fs, const struct stat *status) {
    const struct fs_options *options = fs->options;
    bool is_folder = S_ISDIR(status->st_mode);
    struct permissions given = defaults(fs, is_folder);
    mode_t mode = status->st_mode & mode_bits(is_folder);
    if ((is_folder ? options->has_dir_mode : options->has_file_mode) && !S_ISLNK(status->st_mode))
        mode = mode & S_IROTH ? given.mode : mode & given.mode;
    return (struct permissions){options->has_uid ? given.uid : status->st_uid,
                                options->has_gid ? given.gid : status->st_gid, mode};
}

static bool read_permissions(struct fs *fs, const char *key, struct permissions *out,
                             struct stat *status) {
    bool is_folder = !*key_name(key);
    if (fs->source->directory) {
        if (local_status(fs->source->directory, key, status) != 0)
            return false;
        *out = shown_for(fs, status);
        return true;
    }
    struct err err;
    *out = defaults(fs, is_folder);
    if (modes_get(fs->modes, key, out, &err) >= 0)
        return true;
    log_error("%s", err.msg);
    return false;
}

/* A copy in the trash has left the name and the folders that kept others from it. */
static bool look_up(struct fs *fs, const char *key, struct permissions *out, struct stat *status) {
    bool known = read_permissions(fs, key, out, status);
    if (fs->options->allow_other &&
        (text_equal(key, RESERVED_TRASH) || text_ends_with(key, "/" RESERVED_TRASH)))
        *out = private_to_mount(true);
    return known;
}

/* The mount's own user needs no such care: the directory checks each request that it is sent. */
static mode_t withheld_at(const struct fs *fs, const char *key) {
    struct store *directory = fs->source->directory;
    return directory && fs->options->allow_other ? local_withheld_rights(directory, key) : 0;
}

/* A local file gets another version, and so another node, with each chmod. A folder does not. */
void access_load(struct fs *fs, struct node *node) {
    bool may_change = fs->source->directory && (node->is_folder || node_is_link(node));
    if (node->access != ACCESS_UNKNOWN && !(may_change && node->attached))
        return;
    char *key = node_key(&fs->tree.nodes, node);
    struct permissions found;
    struct stat status = {0};
    bool known = look_up(fs, key, &found, &status);
    node->withheld = withheld_at(fs, key);
    free(key);
    if (node->access == ACCESS_CHOSEN) {
        if (known)
            node->permissions.mode = status.st_mode & FOLDER_MODE_BITS;
    } else if (known) {
        node->permissions = found;
        node->access = ACCESS_LOADED;
    } else if (node->access == ACCESS_UNKNOWN) {
        node->permissions = private_to_mount(node->is_folder);
    }
    if (known && node_is_link(node)) {
        node->size = (uint64_t)status.st_size;
        node->mtime_ms = status.st_mtim.tv_sec * SECOND_MS;
    }
}

static bool is_default(const struct fs *fs, struct permissions own, bool is_folder) {
    struct permissions usual = defaults(fs, is_folder);
    return own.uid == usual.uid && own.gid == usual.gid && own.mode == usual.mode;
}

mode_t access_limit_in(struct fs *fs, const struct node *folder) {
    if (!fs->source->directory)
        return FOLDER_MODE_BITS;
    char *key = node_key(&fs->tree.nodes, folder);
    mode_t limit = local_mode_limit(fs->source->directory, key);
    free(key);
    return limit;
}

void access_choose(struct fs *fs, struct node *node, struct permissions permissions) {
    permissions.mode &= mode_bits(node->is_folder);
    node->permissions = permissions;
    node->access = ACCESS_CHOSEN;
    if (node->attached) {
        char *key = node_key(&fs->tree.nodes, node);
        node->withheld = withheld_at(fs, key);
        free(key);
    }
    /* A mount that is not root's cannot give a file away, so only the node knows whose it is. */
    if (fs->source->directory && !is_default(fs, permissions, node->is_folder))
        node_keep(&fs->tree.nodes, node, KEEP_ATTRIBUTES);
}

static int record_at(struct fs *fs, const char *key, struct permissions permissions) {
    if (!fs->modes)
        return 0;
    struct err err;
    bool usual = is_default(fs, permissions, !*key_name(key));
    int rc = modes_set(fs->modes, key, usual ? NULL : &permissions, &err);
    if (rc < 0)
        log_error("%s", err.msg);
    return rc < 0 ? EIO : 0;
}

static int record(struct fs *fs, const struct node *node) {
    if (!node->attached || node->access == ACCESS_UNKNOWN)
        return 0;
    char *key = node_key(&fs->tree.nodes, node);
    int error = record_at(fs, key, node->permissions);
    free(key);
    return error;
}

void access_cover_copy(struct fs *fs, struct node *node, const char *key, struct node *rival) {
    access_load(fs, node);
    struct permissions permissions = node->permissions;
    if (rival) {
        access_load(fs, rival);
        permissions.mode &= rival->permissions.mode;
        if (permissions.uid != rival->permissions.uid || permissions.gid != rival->permissions.gid)
            permissions = private_to_mount(false);
    }
    record_at(fs, key, permissions);
}

void access_save(struct fs *fs, struct node *node) {
    record(fs, node);
}

static int change_in_directory(struct fs *fs, struct node *node, struct permissions wanted) {
    if (!node->attached || !(node->is_folder || node->etag) || node_is_stand_in(node))
        return 0;
    struct object object = node_object(&fs->tree.nodes, node);
    char *etag = NULL;
    tree_unlock(&fs->tree);
    int error =
        local_set_permissions(fs->source->directory, object.key, object.etag, wanted, &etag);
    tree_lock(&fs->tree);
    if (etag) {
        free(object.etag);
        object.etag = etag;
        node_set_etag(node, etag);
        names_note_written(&fs->tree.names, &object);
    } else if (error == ESTALE) {
        node_went_stale(fs, node);
    }
    object_free(&object);
    return error;
}

static int apply(struct fs *fs, struct node *node, struct permissions wanted) {
    struct permissions old = node->permissions;
    access_choose(fs, node,
                  (struct permissions){wanted.uid == (uid_t)-1 ? old.uid : wanted.uid,
                                       wanted.gid == (gid_t)-1 ? old.gid : wanted.gid,
                                       wanted.mode == (mode_t)-1 ? old.mode : wanted.mode});
    int error = node->is_folder || node->etag ? record(fs, node) : 0;
    if (error)
        node->permissions = old;
    return error;
}

/* It takes a path lock, so that a publish under way does not undo it. */
int access_change(struct call *call, struct permissions wanted) {
    struct fs *fs = call->fs;
    struct node *node = call->node;
    if (node_is_link(node))
        return ENOTSUP;
    if (wanted.mode != (mode_t)-1)
        wanted.mode &= mode_bits(node->is_folder);
    access_load(fs, node);
    struct path_lock lock = {.node = node->is_folder ? NULL : node};
    int result = path_lock_take(&fs->tree, &lock, &call->ask);
    if (result != 0)
        return result;
    if (fs->source->directory)
        result = change_in_directory(fs, node, wanted);
    if (result == 0)
        result = apply(fs, node, wanted);
    edit_unlock_path(fs, &lock);
    return result;
}

void access_forget(struct fs *fs, const char *key) {
    struct err err;
    if (fs->modes && (*key_name(key) ? modes_set(fs->modes, key, NULL, &err)
                                     : modes_drop_under(fs->modes, key, &err)) < 0)
        log_error("%s", err.msg);
}

int access_prepare_move(struct fs *fs, const char *from, const char *to) {
    if (fs->source->directory) {
        tree_unlock(&fs->tree);
        int error = local_mirror_folders(fs->source->directory, from, to);
        tree_lock(&fs->tree);
        return error;
    }
    struct err err;
    access_forget(fs, to);
    if (modes_copy_under(fs->modes, from, to, &err) == 0)
        return 0;
    log_error("%s", err.msg);
    return EIO;
}

/* A node speaks only for its own version of a file. */
struct permissions access_of_key(struct fs *fs, const char *key, const char *etag) {
    struct node *node = nodes_find(&fs->tree.nodes, key);
    struct permissions permissions;
    struct stat status;
    if (node && node->access == ACCESS_CHOSEN && text_equal(node->etag, etag)) {
        access_load(fs, node);
        permissions = node->permissions;
    } else if (!look_up(fs, key, &permissions, &status)) {
        permissions = private_to_mount(!etag);
    }
    permissions.mode &= ~withheld_at(fs, key);
    return permissions;
}
