#include "fs/ops/shared_listing.h"

#include "base/mem.h"

/* A listing is shared only while it stays fresh until after the next review. */
enum { MARGIN_US = 2 * SHARED_LISTING_REVIEW_US };

/* The date of the listing that is all there is to say about the folder; NEVER_US if none is. */
static int64_t date_of_listing(struct fs *fs, const struct node *folder) {
    if (folder->standing > 0 || !folder->attached)
        return NEVER_US;
    const struct node *node;
    LIST_FOREACH (node, &fs->tree.nodes.edited, in_edited) {
        if (node->parent == folder)
            return NEVER_US;
    }
    char *prefix = node_key(&fs->tree.nodes, folder);
    int64_t date_us =
        names_plain_listing(&fs->tree.names, prefix, fs->clock->steady_us(fs->clock) + MARGIN_US);
    free(prefix);
    return date_us;
}

static bool is_current(const struct handle *handle) {
    return handle->shares_listing && handle->listing_us == handle->node->shared.listing_us;
}

static void withdraw(struct node *folder) {
    folder->shared.listing_us = NEVER_US;
    folder->shared.filled = false;
}

void shared_listing_open(struct fs *fs, struct handle *handle, struct ask *ask,
                         struct fuse_file_info *info) {
    struct node *folder = handle->node;
    int64_t date_us = date_of_listing(fs, folder);
    bool is_same = date_us == folder->shared.listing_us;
    /* A handle that does not share neither reads the copy nor fills it. */
    info->keep_cache = true;
    if (date_us == NEVER_US || (!is_same && folder->shared.handles > 0) ||
        cursor_seek(&fs->tree, folder, &handle->cursor, 0, ask) != 0)
        return;
    folder->shared.filled &= is_same;
    folder->shared.listing_us = handle->listing_us = date_us;
    folder->shared.handles++;
    handle->shares_listing = true;
    info->cache_readdir = true;
    info->keep_cache = folder->shared.filled;
    notifier_start_reviews(&fs->notifier);
}

void shared_listing_close(struct handle *handle) {
    if (handle->shares_listing)
        handle->node->shared.handles--;
    handle->shares_listing = false;
}

bool shared_listing_holds(struct fs *fs, struct handle *handle) {
    if (is_current(handle) && date_of_listing(fs, handle->node) != handle->listing_us)
        withdraw(handle->node);
    return is_current(handle);
}

/* The kernel uses a copy only once it has seen its end, and starts anew if a page is missing. */
void shared_listing_note_reply(struct fs *fs, struct handle *handle, bool ended) {
    if (is_current(handle))
        handle->node->shared.filled = true;
    else if (handle->shares_listing && ended)
        notifier_drop_listing(&fs->notifier, id_of(fs, handle->node));
}

bool shared_listings_review(struct fs *fs) {
    fuse_ino_t *old = NULL;
    size_t count = 0;
    bool any_left = false;
    struct handle *handle;
    LIST_FOREACH (handle, &fs->handles, link) {
        if (shared_listing_holds(fs, handle)) {
            any_left = true;
        } else if (handle->shares_listing && !handle->listing_dropped) {
            handle->listing_dropped = true;
            *ARRAY_ADD(old, count) = id_of(fs, handle->node);
        }
    }
    for (size_t i = 0; i < count; i++)
        notifier_drop_listing(&fs->notifier, old[i]);
    free(old);
    return any_left;
}
