#include "fs/tree/ahead.h"

#include "base/text.h"

enum {
    WALK_PAUSE_US = 2 * 1000 * 1000, /* a longer one ends a walk */
    CREDIT_FOR_MISS = 3,
    CREDIT_FOR_HIT = 6,
    MAX_CREDIT = 64,
    MAX_RUNNING = 32,
    SIBLINGS_AHEAD = 64,
    CHILDREN_AHEAD = 8,
};

/* Lists what needs it among the `reach` folders from `start` on, in the walk's direction. */
static void list_folders(struct ahead *ahead, struct names *names, const struct span *span,
                         size_t start, unsigned reach) {
    const char *parent = span->memory.folder->prefix;
    struct buf prefix = {0};
    /* Going backwards, the index wraps around to beyond the page. */
    for (size_t i = start; i < span->page->count && reach > 0 && ahead->credit > 0 &&
                           names->fetcher.running_ahead < MAX_RUNNING;
         i += ahead->backwards ? SIZE_MAX : 1) {
        const struct entry *entry = &span->page->entries[i];
        if (entry->etag)
            continue;
        reach--;
        buf_truncate(&prefix, 0);
        buf_add_text(&prefix, parent);
        buf_add_text(&prefix, entry->name);
        struct folder *folder = folders_find(&names->folders, prefix.data, prefix.length);
        if ((folder && !LIST_EMPTY(&folder->fetches)) ||
            !names_need_listing(names, prefix.data, "") ||
            !fetch_page(&names->fetcher, prefix.data, "", NULL, STORE_AHEAD))
            continue;
        folder = folders_find(&names->folders, prefix.data, prefix.length);
        folder->listed_ahead = folder->browsed = true;
        ahead->credit--;
    }
    buf_free(&prefix);
}

/* A listing that is out of date by the time the walk gets there is wasted. */
static unsigned reach_of(const struct ahead *ahead, const struct names *names, unsigned most) {
    int64_t folders = names->ttl_us / 2 / (ahead->pace_us + 1);
    return folders < most ? (unsigned)folders : most;
}

/* A walk that has just come from the parent is taken to start at the nearer end. */
static bool goes_backwards(const struct ahead *ahead, const char *prefix, size_t parent_length,
                           size_t index, size_t count) {
    const char *previous = buf_text(&ahead->previous);
    if (ahead->previous.length > parent_length && strncmp(previous, prefix, parent_length) == 0)
        return strcmp(previous, prefix) > 0;
    return count > 1 ? index >= count / 2 : ahead->backwards;
}

static void step(struct ahead *ahead, struct names *names, const char *prefix) {
    size_t parent_length = key_folder_length(prefix);
    const struct folder *parent = folders_find(&names->folders, prefix, parent_length);
    const char *name = prefix + parent_length;
    const struct span *span = parent && parent->browsed ? folder_span_of(parent, name) : NULL;
    const struct entry *entry = span ? page_find(span->page, name) : NULL;
    if (!entry)
        return;
    if (ahead->guessed_right)
        ahead->credit += CREDIT_FOR_HIT;
    else if (names_need_listing(names, prefix, ""))
        ahead->credit = ahead->credit / 2 + CREDIT_FOR_MISS;
    if (ahead->credit > MAX_CREDIT)
        ahead->credit = MAX_CREDIT;

    size_t index = (size_t)(entry - span->page->entries);
    ahead->backwards = goes_backwards(ahead, prefix, parent_length, index, span->page->count);
    list_folders(ahead, names, span, ahead->backwards ? index - 1 : index + 1,
                 reach_of(ahead, names, SIBLINGS_AHEAD));
}

void ahead_enter(struct ahead *ahead, struct names *names, const char *prefix) {
    int64_t now_us = fetcher_date(&names->fetcher);
    struct folder *folder = folders_find(&names->folders, prefix, strlen(prefix));
    ahead->guessed_right = folder && folder->listed_ahead;
    if (folder)
        folder->listed_ahead = false;

    int64_t spent_us = now_us - ahead->previous_us;
    if (ahead->previous.data && spent_us < WALK_PAUSE_US) {
        ahead->pace_us = ahead->pace_us ? (3 * ahead->pace_us + spent_us) / 4 : spent_us;
        step(ahead, names, prefix);
    } else {
        ahead->credit = 0;
        ahead->pace_us = 0;
    }
    buf_truncate(&ahead->previous, 0);
    buf_add_text(&ahead->previous, prefix);
    ahead->previous_us = now_us;
}

void ahead_descend(struct ahead *ahead, struct names *names, const struct span *span) {
    ahead->previous_us = fetcher_date(&names->fetcher);
    if (ahead->guessed_right)
        list_folders(ahead, names, span, ahead->backwards ? span->page->count - 1 : 0,
                     reach_of(ahead, names, CHILDREN_AHEAD));
}

void ahead_free(struct ahead *ahead) {
    buf_free(&ahead->previous);
}
