/* How the cache and gc reach the tree: fs_cache_hints() and fs_gc_hooks(). */
#include "base/mem.h"
#include "fs/ops/handle.h"
#include "fs/served.h"
#include "fs/tree/hints.h"
#include "gc/gc.h"
#include "gc/model/reserved.h"

/* If it succeeds, the mount's parts stay until leave(). */
static bool enter(struct fs *fs) {
    rwlock_read(&fs->mount_lock);
    if (fs->mounted)
        return true;
    rwlock_release(&fs->mount_lock);
    return false;
}

static void leave(struct fs *fs) {
    rwlock_release(&fs->mount_lock);
}

static void describe(void *context, const char *key, struct cache_hint *out) {
    struct fs *fs = context;
    *out = (struct cache_hint){0};
    if (enter(fs)) {
        out->in_table = gc_table_of(fs->parts.gc, key, &out->table_length);
        leave(fs);
    }
    tree_lock(&fs->tree);
    hints_describe(&fs->tree.names.folders, key, out);
    tree_unlock(&fs->tree);
}

enum { JUST_LISTED_US = 500 * 1000 };

static bool just_listed(void *context, const char *key) {
    struct fs *fs = context;
    tree_lock(&fs->tree);
    const struct node *file = nodes_find(&fs->tree.nodes, key);
    bool listed = file && file->parent &&
                  fs->clock->steady_us(fs->clock) - file->parent->walked_us < JUST_LISTED_US;
    tree_unlock(&fs->tree);
    return listed;
}

static size_t following(void *context, const char *prefix, const char *key, struct object *out,
                        size_t max) {
    struct fs *fs = context;
    tree_lock(&fs->tree);
    size_t count = hints_following(&fs->tree.names.folders, prefix, key, out, max);
    tree_unlock(&fs->tree);
    return count;
}

static size_t preceding(void *context, const char *key, struct object *out, size_t max) {
    struct fs *fs = context;
    tree_lock(&fs->tree);
    size_t count = hints_preceding(&fs->tree.names.folders, key, out, max);
    tree_unlock(&fs->tree);
    return count;
}

struct cache_hints fs_cache_hints(struct fs *fs) {
    return (struct cache_hints){
        .context = fs,
        .describe = describe,
        .just_listed = just_listed,
        .following = following,
        .preceding = preceding,
    };
}

static bool begin_batch(void *context, const char *table) {
    struct fs *fs = context;
    tree_lock(&fs->tree);
    bool begun = path_locks_begin_batch(&fs->tree, table);
    tree_unlock(&fs->tree);
    return begun;
}

/* A batch may have emptied folders of the table, and filled its trash. */
static void end_batch(void *context, const char *table) {
    struct fs *fs = context;
    struct names *names = &fs->tree.names;
    char *own = xasprintf("%s%s", table, RESERVED_FOLDER);
    tree_lock(&fs->tree);
    names_doubt(names, own);
    names_doubt_under(names, own);
    path_locks_end_batch(&fs->tree, table);
    tree_unlock(&fs->tree);
    free(own);
}

static bool claim(void *context, const char *key) {
    struct fs *fs = context;
    tree_lock(&fs->tree);
    bool claimed = !handles_read_key(fs, key) && !served_reads_key(fs, key) &&
                   path_locks_claim(&fs->tree, key);
    tree_unlock(&fs->tree);
    return claimed;
}

static void changed(void *context, const char *key, bool exists) {
    struct fs *fs = context;
    if (!enter(fs))
        return;
    cache_forget(fs->parts.cache, key);
    tree_lock(&fs->tree);
    if (exists)
        names_doubt_path(&fs->tree.names, key);
    else
        names_note_reaped(&fs->tree.names, key);
    struct node *node = nodes_find(&fs->tree.nodes, key);
    if (node && !node->is_folder && !node->edit)
        node_withdraw(fs, node, WITHDRAW_NOW);
    tree_unlock(&fs->tree);
    leave(fs);
}

static void liveness(void *context, const char *key, bool live) {
    struct fs *fs = context;
    if (!enter(fs))
        return;
    cache_set_live(fs->parts.cache, key, live);
    leave(fs);
}

struct gc_hooks fs_gc_hooks(struct fs *fs) {
    return (struct gc_hooks){
        .context = fs,
        .begin_batch = begin_batch,
        .end_batch = end_batch,
        .claim = claim,
        .changed = changed,
        .liveness = liveness,
    };
}
