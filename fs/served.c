#include "fs/served.h"

#include "base/hash.h"
#include "base/mem.h"
#include "base/text.h"
#include "fs/ops/change.h"
#include "fs/tree/overheard.h"
#include "fs/write/guest.h"

#include <fcntl.h>
#include <sys/param.h>

struct served_read {
    UT_hash_handle hh;
    unsigned count;
    char name[]; /* the key */
};

struct change {
    size_t count;
    struct strings keys;
    struct path_lock locks[];
};

/* Takes the tree's lock. */
static struct ask enter(struct fs *fs) {
    tree_lock(&fs->tree);
    return (struct ask){.at_us = fetcher_date(&fs->tree.names.fetcher), .may_wait = true};
}

static struct served_read *find_read(const struct fs *fs, const char *key) {
    struct served_read *read;
    HASH_FIND_STR(fs->served_reads, key, read);
    return read;
}

bool served_reads_key(const struct fs *fs, const char *key) {
    return find_read(fs, key) != NULL;
}

static int begin_read(void *context, const char *key, struct err *err) {
    struct fs *fs = context;
    struct ask ask = enter(fs);
    path_locks_wait_for_claim(&fs->tree, key, &ask);
    const struct node *node =
        *key_name(key) && failures_find(fs, key) ? nodes_find(&fs->tree.nodes, key) : NULL;
    bool is_unsent = node && node_is_stand_in(node);
    if (!is_unsent) {
        struct served_read *read;
        HASH_FIND_OR_ADD(fs->served_reads, key, read);
        read->count++;
    }
    tree_unlock(&fs->tree);
    return is_unsent
               ? err_set(
                     err, ERR_IO,
                     "%s was written through the mount and is not in the store; see 'tarn unsent'",
                     key)
               : 0;
}

static void end_read(void *context, const char *key) {
    struct fs *fs = context;
    tree_lock(&fs->tree);
    struct served_read *read = find_read(fs, key);
    if (read && --read->count == 0) {
        HASH_DEL(fs->served_reads, read);
        free(read);
    }
    tree_unlock(&fs->tree);
}

/* The tree hides a file behind a folder of the same name, so a folder is no answer. A name that was
 * absent is likely to be so still, which a HEAD shows at less cost than a listing. */
static enum host_answer ask_tree(struct tree *tree, const char *prefix, const char *name,
                                 struct ask *ask, struct known *known) {
    struct names *names = &tree->names;
    for (;;) {
        int64_t expires_us;
        bool is_known = names_know(names, prefix, name, known, &expires_us);
        /* An outage excuses an old answer, but none that a change may have outdated. */
        bool is_fresh = is_known && (expires_us >= ask->at_us ||
                                     (ask->store_is_silent && expires_us != NEVER_US));
        if (is_known && known->kind == NAME_ABSENT && is_fresh && known->at_us >= ask->at_us)
            return HOST_ABSENT;
        if (is_known && (known->kind != NAME_FILE || text_equal(known->etag, LINK_ETAG)))
            return HOST_UNKNOWN;
        if (is_fresh)
            return HOST_FOUND;
        if (!is_known)
            ahead_note_unlisted(&tree->ahead, names, prefix);
        if (ask->store_is_silent ||
            names_refresh(names, prefix, name, NAME_FILE, ask, is_known) != 0)
            return HOST_UNKNOWN;
    }
}

static enum host_answer look_up(void *context, const char *key, struct object *out) {
    struct fs *fs = context;
    struct names *names = &fs->tree.names;
    if (!*key_name(key) || !key_fits_tree(names, key))
        return HOST_UNKNOWN;
    char *prefix = xstrndup(key, key_folder_length(key));
    struct known known;
    struct ask ask = enter(fs);
    enum host_answer answer = ask_tree(&fs->tree, prefix, key_name(key), &ask, &known);
    if (answer == HOST_FOUND)
        *out = (struct object){xstrdup(key), xstrdup(known.etag), known.size, known.mtime_ms};
    if (answer != HOST_ABSENT)
        uses_note(fs, key);
    tree_unlock(&fs->tree);
    free(prefix);
    return answer;
}

static int64_t begin_asking(void *context, const char *key) {
    struct fs *fs = context;
    struct ask ask = enter(fs);
    char *folder = xstrndup(key, key_name_offset(key));
    path_locks_wait_for_markers(&fs->tree, folder, &ask);
    int64_t asked_us = fetcher_date(&fs->tree.names.fetcher);
    tree_unlock(&fs->tree);
    free(folder);
    return asked_us;
}

static bool still_holds(void *context, int64_t asked_us, int64_t now_us) {
    struct fs *fs = context;
    const struct names *names = &fs->tree.names;
    tree_lock(&fs->tree);
    bool holds = now_us - asked_us <= MIN(names->ttl_us, BRIEF_TRUST_US) &&
                 names->noted_us < asked_us && names->fetcher.spoiled_us < asked_us;
    tree_unlock(&fs->tree);
    return holds;
}

static void found(void *context, const char *key, const struct object *object, int64_t asked_us) {
    struct fs *fs = context;
    tree_lock(&fs->tree);
    overheard_head(&fs->tree.names, key, object, asked_us);
    tree_unlock(&fs->tree);
}

/* The tree keeps only whole folders. But a client reads by the sizes that it was listed, so no page
 * may leave an older version trusted. */
static void doubt_replaced(struct names *names, const struct listing *page, int64_t asked_us) {
    for (size_t i = 0; i < page->count; i++) {
        const char *key = page->objects[i].key;
        const struct folder *folder = folders_find(&names->folders, key, key_folder_length(key));
        struct known known;
        if (folder && *key_name(key) && key_fits_tree(names, key) &&
            folder_know(&names->folders, folder, key_name(key), &known) &&
            known.kind == NAME_FILE && known.at_us < asked_us &&
            !text_equal(known.etag, page->objects[i].etag))
            names_doubt(names, key);
    }
}

static void listed(void *context, const struct store_request *listing, int64_t asked_us) {
    struct fs *fs = context;
    /* Asked for one key, MinIO gives a folder's marker and says that no more follow. */
    struct flat pages =
        listing->list.max_keys == 1 ? (struct flat){0} : overheard_pages(&fs->tree.names, listing);
    tree_lock(&fs->tree);
    overheard_listing(&fs->tree.names, &pages, asked_us);
    doubt_replaced(&fs->tree.names, &listing->list.page, asked_us);
    tree_unlock(&fs->tree);
}

static int make_file(void *context, int *fd, struct err *err) {
    return guest_make_file(((struct fs *)context)->writer, fd, err);
}

/* The keys are locked in order, so two changes cannot wait for each other. A marker needs no lock,
 * and one on its key would hold up all that is under it. But one that the mount has held back must
 * not undo the change. */
static void *begin_change(void *context, const struct strings *keys) {
    struct fs *fs = context;
    struct change *change = xcalloc(1, sizeof *change + keys->count * sizeof *change->locks);
    for (size_t i = 0; i < keys->count; i++)
        strings_add(&change->keys, keys->items[i]);
    strings_sort(&change->keys);
    for (size_t i = 0; i < keys->count; i++) {
        const char *key = change->keys.items[i];
        if (i > 0 && text_equal(key, change->keys.items[i - 1]))
            continue;
        struct ask ask = enter(fs);
        if (*key_name(key)) {
            struct path_lock *lock = &change->locks[change->count++];
            *lock = (struct path_lock){.folder = fs->tree.nodes.root,
                                       .name = key + strlen(fs->source->prefix)};
            path_lock_take(&fs->tree, lock, &ask);
        } else {
            path_locks_wait_for_markers(&fs->tree, key, &ask);
        }
        tree_unlock(&fs->tree);
    }
    return change;
}

static void end_change(void *context, void *argument) {
    struct fs *fs = context;
    struct change *change = argument;
    tree_lock(&fs->tree);
    for (size_t i = 0; i < change->count; i++)
        path_lock_release(&fs->tree, &change->locks[i]);
    tree_unlock(&fs->tree);
    strings_free(&change->keys);
    free(change);
}

static int check_names_no_unsent_file(struct fs *fs, const struct host_write *write,
                                      struct err *err) {
    struct strings others = {0};
    tree_lock(&fs->tree);
    failures_list_other_keys(fs, write->key, &others);
    tree_unlock(&fs->tree);
    const char *named =
        others.count > 0 ? guest_may_name(fs->writer, write->key, write->fd, write->source, &others)
                         : NULL;
    int rc = named ? err_set(err, ERR_IO,
                             "refused %s, because %s is not in the store; see 'tarn unsent'",
                             write->key, named)
                   : 0;
    strings_free(&others);
    return rc;
}

static int admit(void *context, const struct host_write *write, struct err *err) {
    struct fs *fs = context;
    if (key_info(write->key).publishes && check_names_no_unsent_file(fs, write, err) < 0)
        return -1;
    return write->condition.if_absent
               ? guest_prove_condition(fs->writer, write->key, write->in_parts, write->source, err)
               : 0;
}

/* Unlocks. The key has been written or deleted, so the kernel must ask about it again. */
static void tell_kernel(struct fs *fs, const char *key) {
    char *prefix = xstrndup(key, key_folder_length(key));
    fs->tree.names.fetcher.changed(&fs->tree.names.fetcher, prefix);
    free(prefix);
    failures_clear(fs, key);
    struct node *node = nodes_find(&fs->tree.nodes, key);
    if (node && !node->is_folder && !node_has_changes(node)) {
        node->superseded = true;
        node_withdraw(fs, node, WITHDRAW_NOW);
    }
}

/* Whether the mount is sure to show the object under its own name. */
static bool shows_as_itself(struct names *names, const struct object *object) {
    const char *key = object->key;
    if (object->size == UINT64_MAX || !key_fits_tree(names, key) ||
        text_equal(key, names->fetcher.source->prefix))
        return false;
    const struct folder *folder = folders_find(&names->folders, key, key_folder_length(key));
    struct known known;
    return !*key_name(key) || !folder ||
           !folder_know(&names->folders, folder, key_name(key), &known) ||
           known.kind != NAME_FOLDER;
}

static void written(void *context, const struct host_write *write, const char *etag) {
    struct fs *fs = context;
    struct object object = {(char *)write->key, (char *)etag, write->size,
                            fs->clock->now_ms(fs->clock)};
    guest_note_written(fs->writer, write->key);
    int fd = write->fd < 0 ? -1 : fcntl(write->fd, F_DUPFD_CLOEXEC, 0);
    if (fd >= 0)
        cache_offer(fs->parts.cache, &object, fd);
    tree_lock(&fs->tree);
    if (shows_as_itself(&fs->tree.names, &object))
        names_note_written(&fs->tree.names, &object);
    else
        names_doubt_path(&fs->tree.names, write->key);
    tell_kernel(fs, write->key);
    tree_unlock(&fs->tree);
    if (key_info(write->key).role >= KEY_VERSION)
        reaper_note_commit(fs->parts.reaper, write->key);
}

/* After a conflict the loser must see the winner, and after a lost reply anything may be there. */
static void write_failed(void *context, const char *key, const struct err *err) {
    struct fs *fs = context;
    if (err)
        guest_note_failure(fs->writer, key, err);
    tree_lock(&fs->tree);
    names_doubt(&fs->tree.names, key);
    tree_unlock(&fs->tree);
}

/* Unlike an unlink, this takes along the folders that it has emptied. */
static void deleted(void *context, const char *key, bool for_certain) {
    struct fs *fs = context;
    if (for_certain)
        cache_forget(fs->parts.cache, key);
    tree_lock(&fs->tree);
    names_doubt_path(&fs->tree.names, key);
    if (for_certain) {
        names_note_reaped(&fs->tree.names, key);
        tell_kernel(fs, key);
    }
    tree_unlock(&fs->tree);
}

struct endpoint_host fs_endpoint_host(struct fs *fs) {
    return (struct endpoint_host){
        .context = fs,
        .begin_read = begin_read,
        .end_read = end_read,
        .look_up = look_up,
        .begin_asking = begin_asking,
        .still_holds = still_holds,
        .found = found,
        .listed = listed,
        .make_file = make_file,
        .begin_change = begin_change,
        .end_change = end_change,
        .admit = admit,
        .written = written,
        .write_failed = write_failed,
        .deleted = deleted,
    };
}
