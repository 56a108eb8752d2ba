#include "fs/ops/markers.h"

#include "base/log.h"
#include "base/mem.h"
#include "base/pool.h"
#include "base/text.h"
#include "fs/ops/change.h"
#include "fs/process.h"
#include "table/role.h"

#include <ctype.h>
#include <errno.h>
#include <sys/param.h>

enum {
    WAITED_FOR_FIRST = 8,
    MOST_UNSTORED = 1024,
    MOST_UNDER_WAY = 16,
    RUN_PAUSE_US = 500 * 1000,
    /* For how long a marker waits for a file to be begun in its folder, and then to be stored. */
    BEGIN_PATIENCE_US = 500 * 1000,
    STORE_PATIENCE_US = 5 * 1000 * 1000,
};

struct marker {
    struct fs *fs;
    struct path_lock lock;
    int64_t made_us;
    uint64_t queued_at; /* the count of requests when it fell due */
    bool has_file;
    LIST_ENTRY(marker) link; /* while it is held back */
};

/* As in day=17, or in 2024/03. */
static bool is_partition(const char *name) {
    return strchr(name, '=') || isdigit((unsigned char)*name);
}

static void release(struct marker *marker) {
    struct tree *tree = &marker->fs->tree;
    marker->fs->markers.unstored -= marker->lock.is_marker;
    path_lock_release(tree, &marker->lock);
    node_release(&tree->nodes, marker->lock.folder);
    free(marker);
}

/* Unlocks. A marker that was queued all through another's failure in an outage has had its time
 * too. Otherwise the queue would take one time-out after another. */
static int send_marker(const struct marker *marker) {
    struct markers *markers = &marker->fs->markers;
    if (marker->queued_at < markers->lost_request) {
        log_error("gave up on the folder %s, because the store does not answer",
                  marker->lock.new_key);
        return EIO;
    }
    uint64_t request = ++markers->requests, stored_before = markers->stored;
    struct err err;
    int error = change_put_marker(marker->fs, marker->lock.new_key, NULL, &err);
    if (error == 0)
        markers->stored++;
    else if (err_may_pass(err.code) && markers->stored == stored_before)
        markers->lost_request = MAX(markers->lost_request, request);
    return error;
}

static void store_marker(void *argument) {
    struct marker *marker = argument;
    struct fs *fs = marker->fs;
    tree_lock(&fs->tree);
    int error = send_marker(marker);
    names_note_marked(&fs->tree.names, marker->lock.new_key,
                      error ? NOTHING_STORED : MARKER_STORED);
    if (error) {
        marker->lock.folder->marker_error = error;
        fs->markers.run = 0;
    }
    release(marker);
    tree_unlock(&fs->tree);
}

static bool is_due(const struct marker *marker) {
    const struct fs *fs = marker->fs;
    int64_t waited_us = fs->clock->steady_us(fs->clock) - marker->made_us;
    return fs->ending || marker->lock.is_awaited ||
           waited_us >= (marker->has_file ? STORE_PATIENCE_US : BEGIN_PATIENCE_US);
}

static void send_when_due(void *argument) {
    struct fs *fs = argument;
    struct markers *markers = &fs->markers;
    tree_lock(&fs->tree);
    for (;;) {
        for (struct marker *marker = LIST_FIRST(&markers->held_back), *next; marker;
             marker = next) {
            next = LIST_NEXT(marker, link);
            if (is_due(marker)) {
                LIST_REMOVE(marker, link);
                marker->queued_at = markers->requests;
                pool_submit(markers->senders, store_marker, marker);
            }
        }
        if (LIST_EMPTY(&markers->held_back))
            break;
        lock_wait_us(&fs->tree.marker_awaited, &fs->tree.lock, ASK_POLL_US);
    }
    markers->is_watched = false;
    tree_unlock(&fs->tree);
}

static void hold_back(struct marker *marker) {
    struct markers *markers = &marker->fs->markers;
    marker->lock.is_marker = true;
    marker->made_us = markers->last_us;
    markers->unstored++;
    LIST_INSERT_HEAD(&markers->held_back, marker, link);
    if (!markers->is_watched)
        pool_submit(markers->senders, send_when_due, marker->fs);
    markers->is_watched = true;
}

static bool may_return_early(const struct markers *markers) {
    return markers->senders && markers->run >= WAITED_FOR_FIRST &&
           markers->unstored < MOST_UNSTORED;
}

/* Unlocks. Two threads of one process are a job for certain, so it need not make more to show it.
 */
static void lengthen_run(struct fs *fs, pid_t thread) {
    struct markers *markers = &fs->markers;
    tree_unlock(&fs->tree);
    pid_t process = process_of(thread);
    tree_lock(&fs->tree);
    bool is_job = markers->run > 0 && process > 0 && process == markers->last_process &&
                  thread != markers->last_thread;
    markers->run += is_job ? WAITED_FOR_FIRST : 1;
    markers->last_thread = thread;
    markers->last_process = process;
}

/* In a directory a marker is the folder itself, and costs next to nothing. */
void markers_start(struct fs *fs) {
    if (fs->writer && !fs->source->directory)
        fs->markers.senders = pool_new("fs-marker", MOST_UNDER_WAY + 1);
}

int markers_put(struct call *call, const struct permissions *permissions,
                void (*add_node)(struct call *call)) {
    struct fs *fs = call->fs;
    struct markers *markers = &fs->markers;
    struct marker *marker = xmalloc(sizeof *marker);
    *marker = (struct marker){
        fs, .lock = {.folder = call->node, .name = call->name, .makes_folder = true}};
    int result = path_lock_take(&fs->tree, &marker->lock, &call->ask);
    if (result != 0) {
        free(marker);
        return result;
    }
    node_hold(call->node);
    if (!is_partition(call->name) || call->ask.at_us - markers->last_us > RUN_PAUSE_US)
        markers->run = 0;
    bool returns_early = may_return_early(markers);
    if (returns_early) {
        names_note_made(&fs->tree.names, marker->lock.new_key);
        names_note_unmarked(&fs->tree.names, marker->lock.new_key);
    } else {
        result = change_make_folder(fs, marker->lock.new_key, permissions);
        if (result == 0 && is_partition(call->name))
            lengthen_run(fs, call->caller.pid);
        else
            markers->run = 0;
    }
    markers->last_us = fs->clock->steady_us(fs->clock);
    if (result == 0)
        add_node(call);
    marker->lock.name = NULL;
    if (returns_early)
        hold_back(marker);
    else
        release(marker);
    return result;
}

void markers_note_begun(struct fs *fs, const char *key) {
    struct marker *marker;
    LIST_FOREACH (marker, &fs->markers.held_back, link)
        marker->has_file |= text_starts_with(key, marker->lock.new_key);
}

void markers_note_stored(struct fs *fs, const char *key) {
    for (struct marker *marker = LIST_FIRST(&fs->markers.held_back), *next; marker; marker = next) {
        next = LIST_NEXT(marker, link);
        if (!text_starts_with(key, marker->lock.new_key))
            continue;
        LIST_REMOVE(marker, link);
        names_note_marked(&fs->tree.names, marker->lock.new_key, FILE_STORED);
        struct node *folder = nodes_find(&fs->tree.nodes, marker->lock.new_key);
        /* A job's scratch folders are emptied only to be removed. */
        if (folder)
            folder->owes_marker = !folder_is_job_scratch(marker->lock.new_key);
        release(marker);
    }
}

void markers_note_removed(struct fs *fs, struct node *folder, const char *key) {
    if (!folder->owes_marker || !names_was_last(&fs->tree.names, key))
        return;
    char *prefix = xstrndup(key, key_folder_length(key));
    folder->owes_marker = false;
    struct err err;
    if (change_put_marker(fs, prefix, NULL, &err) == 0)
        names_note_marked(&fs->tree.names, prefix, MARKER_STORED);
    free(prefix);
}

int markers_sync(struct fs *fs, struct node *folder, struct ask *ask) {
    char *prefix = node_key(&fs->tree.nodes, folder);
    int result = path_locks_wait_for_markers(&fs->tree, prefix, ask);
    free(prefix);
    if (result != 0)
        return result;
    result = folder->marker_error;
    folder->marker_error = 0;
    return result;
}

void markers_finish(struct fs *fs) {
    pthread_cond_signal(&fs->tree.marker_awaited);
    pool_free(fs->markers.senders);
}
