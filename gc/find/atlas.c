#include "gc/find/atlas.h"

#include "base/mem.h"
#include "base/text.h"
#include "gc/own.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
    NEW_PER_SEARCH = 512,    /* folders that a cheap search lists for the first time ... */
    OLD_PER_SEARCH = 16,     /* ... and again */
    LEADING_PER_SEARCH = 32, /* folders that lead to tables, on average */
    MAX_REST = 256,          /* cheap searches that a quiet folder may sit out */
    /* A complete search of more requests than this serves for this many times as long as it took.
     */
    COSTLY_REQUESTS = 100,
    COSTLY_REUSE = 20,
};

#define MAX_REUSE_US (HOUR_MS * 1000)

struct folder {
    char *prefix;
    format_set formats;
    struct folder **children; /* in the order of their prefixes */
    size_t child_count;
    bool listed;
    bool leads_to_table;
    uint64_t due;  /* the number of the search that should list it again */
    unsigned rest; /* how many it sat out last */
};

struct atlas {
    struct folder *top;
    uint64_t searches;
    unsigned leading; /* how many folders lead to a table */
    int64_t reuse_until_us;
};

struct folders {
    struct folder **items;
    size_t count;
};

static void folders_add(struct folders *list, struct folder *folder) {
    *ARRAY_ADD(list->items, list->count) = folder;
}

/* The folder and all below it, each before its children. */
static struct folders flatten(struct folder *top) {
    struct folders all = {0};
    folders_add(&all, top);
    for (size_t i = 0; i < all.count; i++)
        for (size_t c = 0; c < all.items[i]->child_count; c++)
            folders_add(&all, all.items[i]->children[c]);
    return all;
}

static struct folder *folder_new(const char *prefix) {
    struct folder *folder = xcalloc(1, sizeof *folder);
    folder->prefix = xstrdup(prefix);
    return folder;
}

static void folder_free(struct folder *top) {
    struct folders all = flatten(top);
    for (size_t i = 0; i < all.count; i++) {
        free(all.items[i]->prefix);
        free((void *)all.items[i]->children);
        free(all.items[i]);
    }
    free((void *)all.items);
}

struct atlas *atlas_new(const char *prefix) {
    struct atlas *atlas = xcalloc(1, sizeof *atlas);
    atlas->top = folder_new(prefix);
    return atlas;
}

void atlas_free(struct atlas *atlas) {
    folder_free(atlas->top);
    free(atlas);
}

/* Keeps what is known of the children that are still there. Returns whether any came or went. */
static bool set_children(struct folder *folder, struct strings *prefixes) {
    struct folders now = {0};
    size_t old = 0;
    size_t kept = 0;
    strings_sort(prefixes);
    for (size_t i = 0; i < prefixes->count; i++) {
        const char *prefix = prefixes->items[i];
        if (own_folder_in(prefix) || (i > 0 && text_equal(prefix, prefixes->items[i - 1])))
            continue;
        while (old < folder->child_count && strcmp(folder->children[old]->prefix, prefix) < 0)
            folder_free(folder->children[old++]);
        bool known = old < folder->child_count && text_equal(folder->children[old]->prefix, prefix);
        folders_add(&now, known ? folder->children[old++] : folder_new(prefix));
        kept += known;
    }
    while (old < folder->child_count)
        folder_free(folder->children[old++]);
    bool changed = kept != folder->child_count || kept != now.count;
    free((void *)folder->children);
    folder->children = now.items;
    folder->child_count = now.count;
    return changed;
}

/* One level's worth of listing. */
struct wave {
    struct atlas *atlas;
    struct store *store;
    struct work *work;
    struct folders folders;
    _Atomic uint64_t requests;
};

/* A folder on the way to a table is where the next is likely to appear, so it rests only as long as
 * its size and the number of such folders demand. Any other rests twice as long each time that
 * nothing has changed. */
static int list_folder(void *context, size_t index, struct err *err) {
    struct wave *wave = context;
    struct folder *folder = wave->folders.items[index];
    struct folder_probe probe;
    int rc = markers_probe(wave->store, folder->prefix, true, wave->work, &probe, err);
    wave->requests += probe.requests;
    /* Tables that may not be listed cannot be seen, which must not hide those that can. */
    if (rc < 0 && (err->code != ERR_DENIED || folder == wave->atlas->top))
        return -1;
    bool changed = set_children(folder, &probe.folders) || !folder->listed;
    bool likely = changed || folder->leads_to_table || folder == wave->atlas->top;
    unsigned rest = likely ? 1 : 2 * folder->rest;
    if (!changed && folder->leads_to_table && folder != wave->atlas->top)
        rest += wave->atlas->leading / LEADING_PER_SEARCH;
    folder->rest = MIN(MAX(rest, probe.requests), MAX_REST);
    folder->due = wave->atlas->searches + folder->rest;
    folder->formats = probe.formats;
    folder->listed = true;
    strings_free(&probe.folders);
    return 0;
}

static int compare_urgency(const void *left, const void *right) {
    const struct folder *a = *(struct folder *const *)left;
    const struct folder *b = *(struct folder *const *)right;
    return (a->due > b->due) - (a->due < b->due);
}

struct allowance {
    size_t new_folders, old_folders;
};

static bool take_turn(const struct atlas *atlas, const struct folder *folder,
                      enum search_depth depth, struct allowance *left) {
    if (folder->formats)
        return false;
    if (depth == SEARCH_COMPLETE)
        return true;
    if (folder->listed && folder->due > atlas->searches)
        return false;
    if (folder == atlas->top || folder->leads_to_table)
        return true;
    size_t *allowed = folder->listed ? &left->old_folders : &left->new_folders;
    if (*allowed == 0)
        return false;
    --*allowed;
    return true;
}

static int list_levels(struct wave *wave, enum search_depth depth, struct err *err) {
    struct allowance left = {NEW_PER_SEARCH, OLD_PER_SEARCH};
    struct folders level = {0};
    folders_add(&level, wave->atlas->top);
    int rc = 0;
    while (rc == 0 && level.count > 0) {
        qsort((void *)level.items, level.count, sizeof(struct folder *), compare_urgency);
        wave->folders = (struct folders){0};
        for (size_t i = 0; i < level.count; i++)
            if (take_turn(wave->atlas, level.items[i], depth, &left))
                folders_add(&wave->folders, level.items[i]);
        rc = work_each(wave->folders.count, list_folder, wave, err);
        free((void *)wave->folders.items);

        struct folders below = {0};
        for (size_t i = 0; i < level.count; i++)
            for (size_t c = 0; c < level.items[i]->child_count; c++)
                folders_add(&below, level.items[i]->children[c]);
        free((void *)level.items);
        level = below;
    }
    free((void *)level.items);
    return rc;
}

static void collect(struct atlas *atlas, struct known_tables *out) {
    struct folders all = flatten(atlas->top);
    atlas->leading = 0;
    for (size_t i = all.count; i-- > 0;) {
        struct folder *folder = all.items[i];
        markers_add_tables(out, folder->prefix, folder->formats);
        folder->leads_to_table = folder->formats != 0;
        for (size_t c = 0; c < folder->child_count; c++)
            folder->leads_to_table |= folder->children[c]->leads_to_table;
        atlas->leading += folder->leads_to_table && !folder->formats;
    }
    free((void *)all.items);
    known_tables_sort(out);
}

int atlas_search(struct atlas *atlas, struct store *store, struct clock *clock,
                 enum search_depth depth, struct work *work, struct known_tables *out,
                 struct err *err) {
    int64_t start_us = clock->steady_us(clock);
    if (start_us < atlas->reuse_until_us)
        depth = SEARCH_CHEAP;
    atlas->searches++;
    struct wave wave = {.atlas = atlas, .store = store, .work = work};
    int rc = list_levels(&wave, depth, err);
    if (rc == 0 && depth == SEARCH_COMPLETE && wave.requests > COSTLY_REQUESTS) {
        int64_t end_us = clock->steady_us(clock);
        atlas->reuse_until_us = end_us + MIN(COSTLY_REUSE * (end_us - start_us), MAX_REUSE_US);
    }
    collect(atlas, out);
    return rc;
}

void atlas_end_reuse(struct atlas *atlas) {
    atlas->reuse_until_us = 0;
}

void atlas_doubt(struct atlas *atlas, const char *root) {
    struct folders all = flatten(atlas->top);
    for (size_t i = 0; i < all.count; i++)
        if (text_equal(all.items[i]->prefix, root)) {
            all.items[i]->formats = 0;
            all.items[i]->listed = false;
        }
    free((void *)all.items);
}
