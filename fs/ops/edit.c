#include "fs/ops/edit.h"

#include "base/log.h"
#include "base/mem.h"
#include "base/pool.h"
#include "base/units.h"
#include "fs/ops/access.h"
#include "fs/ops/change.h"
#include "fs/posix.h"

#include <errno.h>

#define LARGEST_PRESERVED_FILE GIB

/* Some writers open a file, close it and open it again before they write. An empty file waits this
 * long after its last close, so that it does not take the old object's place in between. */
enum { EMPTY_FILE_DELAY_MS = 100 };

/* A small file that was written as NAME#n is about to be renamed to NAME. It stays staged for a
 * moment, because sending it again takes one request, and a copy in the store takes two. */
enum { RENAME_DELAY_MS = 100 };
#define LARGEST_KEPT_FOR_RENAME MIB

bool edit_is_dirty(const struct edit *edit) {
    return edit->changes != edit->stored_changes;
}

bool edit_is_numbered_data(const char *name) {
    char *final = xstrndup(name, key_final_length(name));
    bool is_so = name[strlen(final)] && name_is_unique_data(final);
    free(final);
    return is_so;
}

static struct edit *wrap(struct staged *file) {
    struct edit *edit = xmalloc(sizeof *edit);
    *edit = (struct edit){.file = file, .holds = 1};
    return edit;
}

int edit_new(struct fs *fs, const char *key, struct edit **out) {
    struct staged *file;
    struct err err;
    tree_unlock(&fs->tree);
    int rc = staged_create(fs->writer, key, &file, &err);
    tree_lock(&fs->tree);
    if (rc < 0)
        return change_errno(&err);
    *out = wrap(file);
    (*out)->changes = 1;
    return 0;
}

void edit_attach(struct fs *fs, struct node *node, struct edit *edit) {
    node->edit = edit;
    node->edit_is_stored = false;
    node->paged = true;
    node_hold(node);
    LIST_INSERT_HEAD(&fs->tree.nodes.edited, node, in_edited);
}

void edit_release(struct fs *fs, struct edit *edit) {
    if (--edit->holds > 0)
        return;
    tree_unlock(&fs->tree);
    staged_close(edit->file);
    free(edit);
    tree_lock(&fs->tree);
}

static void drop(struct fs *fs, struct node *node) {
    struct edit *edit = node->edit;
    node->edit = NULL;
    LIST_REMOVE(node, in_edited);
    node_release(&fs->tree.nodes, node);
    edit_release(fs, edit);
}

void edit_pass_traits(struct fs *fs, struct node *node) {
    struct edit *edit = node->edit;
    bool has_model = node->etag && (edit->inherits || fs->source->directory);
    char *model_key = has_model ? node_key(&fs->tree.nodes, node) : NULL;
    struct permissions permissions = node->permissions;
    bool chosen = node->access == ACCESS_CHOSEN || !node->etag;
    tree_unlock(&fs->tree);
    staged_set_traits(edit->file, model_key, chosen ? &permissions : NULL);
    tree_lock(&fs->tree);
    free(model_key);
}

static int load(struct fs *fs, struct node *node, uint64_t length) {
    struct object object = node_object(&fs->tree.nodes, node);
    struct staged *file;
    struct err err;
    tree_unlock(&fs->tree);
    int rc = staged_load(fs->writer, &object, length, &file, &err);
    tree_lock(&fs->tree);
    object_free(&object);
    if (rc == 0) {
        edit_attach(fs, node, wrap(file));
        node->edit->inherits = true;
        return 0;
    }
    if (!version_is_gone(&err))
        return errno_of(&err);
    node_went_stale(fs, node);
    return ESTALE;
}

static int begin_locked(struct fs *fs, struct node *node, const char *key, uint64_t length) {
    if (!key)
        return ESTALE;
    if (key_is_commit(key))
        return EPERM;
    if (length > 0 && node_is_stand_in(node))
        return EIO;
    if (length > 0 && node->size > 0)
        return load(fs, node, length < node->size ? length : UINT64_MAX);
    struct edit *edit = NULL;
    int result = edit_new(fs, key, &edit);
    if (edit) {
        edit_attach(fs, node, edit);
        edit->inherits = length > 0;
    }
    return result;
}

/* Gives the node an edit, with at least its first `length` bytes, unless it has one. */
static int begin(struct fs *fs, struct node *node, uint64_t length, struct ask *ask) {
    if (node->superseded)
        return ESTALE;
    if (node->edit)
        return node->edit->lost;
    if (length > 0 && node->size > 0 && !ask->may_wait)
        return MUST_WAIT;
    struct path_lock lock = {.node = node};
    int result = path_lock_take(&fs->tree, &lock, ask);
    if (result != 0)
        return result;
    if (!node->edit)
        result = begin_locked(fs, node, lock.key, length);
    if (node->edit)
        edit_pass_traits(fs, node);
    path_lock_release(&fs->tree, &lock);
    return result;
}

void edit_preserve(struct fs *fs, struct node *node) {
    if (node->opens > 0 && !node->edit && !node->standing && node->etag &&
        node->size <= LARGEST_PRESERVED_FILE)
        load(fs, node, UINT64_MAX);
}

static void note_change(struct fs *fs, struct node *node, struct edit *edit) {
    edit->changes++;
    edit->touched = edit->killed = false;
    edit->failure = 0;
    node->mtime_ms = fs->clock->now_ms(fs->clock);
}

void edit_note_killed(struct node *node) {
    if (node->edit && edit_is_dirty(node->edit) && !node->edit->bequeathed)
        node->edit->killed = true;
}

/* Bytes to write before `end`, or with no `bytes`, a truncation there. */
struct alteration {
    const void *bytes;
    size_t length;
    uint64_t end;
};

static int alter_staged(struct staged *file, struct alteration change, bool may_wait,
                        struct err *err) {
    if (!change.bytes)
        return staged_truncate(file, change.end, err);
    return (may_wait ? staged_write : staged_try_write)(file, change.end - change.length,
                                                        change.bytes, change.length, err);
}

static int alter(struct fs *fs, struct node *node, struct alteration change, struct ask *ask) {
    int result = begin(fs, node, change.bytes ? UINT64_MAX : change.end, ask);
    if (result != 0)
        return result;
    struct edit *edit = node->edit;
    struct err err;
    node->edit_is_stored = false;
    edit->holds++;
    edit->altering++;
    tree_unlock(&fs->tree);
    int rc = alter_staged(edit->file, change, ask->may_wait, &err);
    tree_lock(&fs->tree);
    edit->altering--;
    bool busy = rc < 0 && err.code == ERR_BUSY && !ask->may_wait;
    /* A change that failed counts too, so that the close fails as well. */
    if (!busy)
        note_change(fs, node, edit);
    if (rc == 0 && (!change.bytes || change.end > node->size))
        node->size = change.end;
    edit_release(fs, edit);
    if (busy)
        return MUST_WAIT;
    return rc < 0 ? change_errno(&err) : 0;
}

int edit_write(struct fs *fs, struct node *node, uint64_t offset, const void *bytes, size_t length,
               struct ask *ask) {
    if (offset + length > STAGED_MAX_SIZE)
        return EFBIG;
    return alter(fs, node, (struct alteration){bytes, length, offset + length}, ask);
}

int edit_truncate(struct fs *fs, struct node *node, uint64_t size, struct ask *ask) {
    if (size > STAGED_MAX_SIZE)
        return EFBIG;
    if (!ask->may_wait && (node->edit || size > 0))
        return MUST_WAIT;
    return alter(fs, node, (struct alteration){.end = size}, ask);
}

static bool is_abandoned(const struct edit *edit, const char *key) {
    if (edit->killed)
        log_warn("not storing %s: a process that was writing it was killed", key);
    return edit->killed;
}

static int note_outcome(struct fs *fs, const char *key, const struct object *written,
                        const struct err *err) {
    if (!written)
        return change_failed(fs, key, err);
    change_written(fs, written);
    return 0;
}

int edit_publish(struct fs *fs, struct node *node, const char *key, enum write_mode mode,
                 struct object *out) {
    struct edit *edit = node->edit;
    edit_pass_traits(fs, node);
    if (is_abandoned(edit, key))
        return EIO;
    struct err err;
    tree_unlock(&fs->tree);
    int rc = staged_publish(edit->file, key, mode, out, &err);
    tree_lock(&fs->tree);
    return note_outcome(fs, key, rc == 0 ? out : NULL, &err);
}

/* Publishes over the version that the changes were made to, and no other. */
static int update(struct fs *fs, struct node *node, const char *key, struct object *out) {
    struct edit *edit = node->edit;
    edit_pass_traits(fs, node);
    if (is_abandoned(edit, key))
        return EIO;
    char *etag = xstrdup(node->etag);
    struct err err;
    tree_unlock(&fs->tree);
    int rc = staged_update(edit->file, key, etag, out, &err);
    tree_lock(&fs->tree);
    free(etag);
    int result = note_outcome(fs, key, rc == 0 ? out : NULL, &err);
    if (rc == 0 || err.code != ERR_STALE)
        return result;
    /* A file that was only touched has nothing to lose. */
    return edit->touched ? EEXIST : ESTALE;
}

static int publish_at_own_key(struct fs *fs, struct node *node, const char *key,
                              struct object *out) {
    struct edit *edit = node->edit;
    if (edit->exclusive)
        return edit_publish(fs, node, key, WRITE_NEW, out);
    if (edit->replaces || key_is_commit(key))
        return edit_publish(fs, node, key, WRITE_REPLACE, out);
    return update(fs, node, key, out);
}

void edit_note_stored(struct node *node, uint64_t changes) {
    struct edit *edit = node->edit;
    edit->stored_changes = changes;
    edit->exclusive = edit->replaces = edit->bequeathed = false;
    edit->failure = edit->unsent = 0;
    node->edit_is_stored = !edit_is_dirty(edit) && edit->altering == 0;
}

static int store_locked(struct fs *fs, struct node *node, const char *key) {
    struct edit *edit = node->edit;
    uint64_t changes = edit->changes;
    struct object object;
    int result = change_admit(fs, key, node);
    if (result == 0) {
        access_save(fs, node);
        result = publish_at_own_key(fs, node, key, &object);
        /* A lost race for a name, a killed writer or a commit that is not there misleads nobody. */
        bool matters = result != EEXIST && !edit->killed && !key_is_commit(key);
        edit->unsent = matters ? result : 0;
        edit->reported = false;
    }
    edit->failure = result;
    if (result != 0)
        return result;
    node_set_etag(node, object.etag);
    edit_note_stored(node, changes);
    object_free(&object);
    return 0;
}

/* Whether the node has changes, and a key in the store to take them. */
static bool is_due(const struct fs *fs, const struct node *node) {
    if (!node->attached || !node->edit || !edit_is_dirty(node->edit))
        return false;
    char *key = node_key(&fs->tree.nodes, node);
    bool stays = key_is_draft(key) && !node->etag;
    free(key);
    return !stays;
}

int edit_store(struct fs *fs, struct node *node, struct ask *ask) {
    if (node->edit && node->edit->lost)
        return node->edit->lost;
    if (!is_due(fs, node))
        return 0;
    if (!ask->may_wait)
        return MUST_WAIT;
    struct path_lock lock = {.node = node};
    int result = path_lock_take(&fs->tree, &lock, ask);
    if (result != 0)
        return result;
    if (is_due(fs, node)) {
        result = store_locked(fs, node, lock.key);
        node->edit->reported = !ask->abandoned;
    }
    edit_unlock_path(fs, &lock);
    return result;
}

int edit_store_or_drop(struct fs *fs, struct node *node, struct ask *ask) {
    node->writers++; /* so that it is not settled yet */
    int result = edit_store(fs, node, ask);
    if (node->edit && !node->edit->bequeathed)
        node->edit->unsent = 0;
    node->writers--;
    edit_settle(fs, node);
    return result;
}

struct closing {
    struct fs *fs;
    struct node *node;
    int64_t due_us;
};

static void close_file(void *argument) {
    struct closing *closing = argument;
    struct fs *fs = closing->fs;
    struct node *node = closing->node;
    int64_t delay_us = closing->due_us - fs->clock->steady_us(fs->clock);
    if (delay_us > 0)
        fs->clock->sleep_ms(fs->clock, delay_us / 1000);

    struct ask ask = {.may_wait = true};
    struct path_lock lock = {.node = node};
    tree_lock(&fs->tree);
    path_lock_take(&fs->tree, &lock, &ask);
    if (node->writers == 0 && is_due(fs, node) && !node->edit->killed && !node->edit->failure)
        store_locked(fs, node, lock.key);
    node->edit->closing = false;
    edit_unlock_path(fs, &lock);
    node_release(&fs->tree.nodes, node);
    tree_unlock(&fs->tree);
    free(closing);
}

static void close_later(struct fs *fs, struct node *node, int64_t delay_ms) {
    struct closing *closing = xmalloc(sizeof *closing);
    *closing = (struct closing){fs, node, fs->clock->steady_us(fs->clock) + delay_ms * 1000};
    node->edit->closing = true;
    node_hold(node);
    pool_submit(fs->closers, close_file, closing);
}

/* The kernel's pages hold bytes that the store never got, so the name gets another node. */
static void discard(struct fs *fs, struct node *node) {
    struct edit *edit = node->edit;
    char *key = node_key(&fs->tree.nodes, node);
    bool killed = edit->killed;
    if (killed)
        log_warn("dropped the unfinished changes to %s: its writer did not close it", key);
    node_hold(node);
    node_detach(&fs->tree.nodes, node);
    if (edit->unsent && !killed)
        failures_add(fs, node, key);
    else
        failures_restore(fs, key);
    notifier_withdraw(&fs->notifier, node, killed ? WITHDRAW_NOW : WITHDRAW_WHEN_ASKED);
    node_release(&fs->tree.nodes, node);
    free(key);
}

void edit_give_up(struct fs *fs, struct node *node) {
    struct edit *edit = node->edit;
    if (!edit || !edit->failure || !node->attached)
        return;
    edit->bequeathed = edit->unsent != 0;
    if (node->writers > 1 || node_is_moving(node))
        return;
    edit->lost = edit->failure;
    discard(fs, node);
}

/* Whether nobody is at work on the node's edit, who would settle it afterwards. */
static bool is_at_rest(const struct node *node) {
    return node->edit && node->writers == 0 && node->busy == 0 && !node->edit->closing;
}

static bool awaits_rename(const struct fs *fs, const struct node *node) {
    const struct edit *edit = node->edit;
    return node->attached && !edit_is_dirty(edit) && !edit->awaited_rename && !edit->inherits &&
           node->size <= LARGEST_KEPT_FOR_RENAME && !fs->source->directory && !fs->ending &&
           edit_is_numbered_data(node->name);
}

/* A stand-in cannot move with its folder, so a closer waits for the end of such a rename. */
void edit_settle(struct fs *fs, struct node *node) {
    if (is_at_rest(node) && node->attached && edit_is_dirty(node->edit) &&
        (node->edit->killed || node->edit->failure) &&
        !(node->edit->unsent && node_is_moving(node)))
        discard(fs, node);
    if (!is_at_rest(node))
        return;
    if (awaits_rename(fs, node)) {
        node->edit->awaited_rename = true;
        close_later(fs, node, RENAME_DELAY_MS);
    } else if (node->attached ? !edit_is_dirty(node->edit) : node->opens == 0) {
        drop(fs, node);
    } else if (is_due(fs, node)) {
        close_later(fs, node, node->size == 0 ? EMPTY_FILE_DELAY_MS : 0);
    }
}

void edit_unlock_path(struct fs *fs, struct path_lock *lock) {
    path_lock_release(&fs->tree, lock);
    if (lock->node)
        edit_settle(fs, lock->node);
}

void edits_abandon(struct fs *fs) {
    struct node *node;
    LIST_FOREACH (node, &fs->tree.nodes.edited, in_edited) {
        if (node->writers > 0)
            edit_note_killed(node);
    }
}

void edits_drop(struct fs *fs) {
    while (!LIST_EMPTY(&fs->tree.nodes.edited))
        drop(fs, LIST_FIRST(&fs->tree.nodes.edited));
}
