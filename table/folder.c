/* A tip has a line for each range: "PREFIX START_AFTER ANCHOR MARKS". A mark is the hash of a
 * file's key and ETag, and the marks are sorted and run together. A part that is absent is "-". */
#include "table/folder.h"

#include "backend/ops.h"
#include "base/mem.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

enum { MARK_SIZE = 16, PAGE_KEYS = 1000 };

struct collector {
    struct folder *folder;
    struct format_table *table;
};

static int collect(void *context, struct listing *page, struct err *err) {
    (void)err;
    struct folder *folder = ((struct collector *)context)->folder;
    struct format_table *table = ((struct collector *)context)->table;
    if (page->skipped.count > 0)
        table->unread = UNREAD_WITHHELD;
    if (page->skipped.count > 0 && !table->refused)
        table->refused = xasprintf("%s is not a regular file", page->skipped.items[0]);
    for (size_t i = 0; i < page->count; i++)
        *ARRAY_ADD(folder->objects, folder->count) = object_copy(&page->objects[i]);
    return 0;
}

static int by_key(const void *a, const void *b) {
    return strcmp(((const struct object *)a)->key, ((const struct object *)b)->key);
}

int folder_list_more(const struct format_scan *scan, const char *prefix, struct format_table *table,
                     struct folder *folder, struct err *err) {
    int rc = store_list(scan->store, scan->priority, prefix, true, NULL, collect,
                        &(struct collector){folder, table}, err);
    if (folder->count > 0) /* not every store lists in order */
        qsort(folder->objects, folder->count, sizeof *folder->objects, by_key);
    return rc;
}

int folder_list(const struct format_scan *scan, const char *path, struct format_table *table,
                struct folder *out, struct err *err) {
    *out = (struct folder){0};
    char *prefix = xasprintf("%s%s", scan->root, path);
    int rc = folder_list_more(scan, prefix, table, out, err);
    free(prefix);
    return rc;
}

const struct object *folder_find(const struct folder *folder, const char *key) {
    struct object wanted = {.key = (char *)key};
    if (folder->count == 0)
        return NULL;
    return bsearch(&wanted, folder->objects, folder->count, sizeof wanted, by_key);
}

bool folder_is_small(const struct folder *folder) {
    return folder->count < PAGE_KEYS;
}

void folder_free(struct folder *folder) {
    for (size_t i = 0; i < folder->count; i++)
        object_free(&folder->objects[i]);
    free(folder->objects);
    *folder = (struct folder){0};
}

struct mark {
    char text[MARK_SIZE + 1];
};

static struct mark mark_of(const struct object *object) {
    uint64_t hash = XXH64(object->key, strlen(object->key), 0);
    struct mark mark;
    snprintf(mark.text, sizeof mark.text, "%016" PRIx64,
             (uint64_t)XXH64(object->etag, strlen(object->etag), hash));
    return mark;
}

static int by_mark(const void *a, const void *b) {
    return memcmp(a, b, MARK_SIZE);
}

void folder_watch(struct buf *tip, const char *root, const struct folder *folder,
                  struct folder_watch range) {
    buf_printf(tip, "%s %s %s ", range.prefix, range.start_after ? range.start_after : "-",
               range.anchor ? mark_of(range.anchor).text : "-");
    size_t start = tip->length;
    for (size_t i = 0; i < folder->count; i++) {
        const char *path = folder->objects[i].key + strlen(root);
        if (text_starts_with(path, range.prefix) &&
            (!range.start_after || strcmp(path, range.start_after) > 0))
            buf_add_text(tip, mark_of(&folder->objects[i]).text);
    }
    qsort(tip->data + start, (tip->length - start) / MARK_SIZE, MARK_SIZE, by_mark);
    buf_add_text(tip, tip->length > start ? "\n" : "-\n");
}

struct check {
    const char *anchor, *marks;
    size_t mark_count;
    bool anchored, changed;
};

static int compare(void *context, struct listing *page, struct err *err) {
    (void)err;
    struct check *check = context;
    check->changed |= page->skipped.count > 0;
    for (size_t i = 0; i < page->count; i++) {
        struct mark mark = mark_of(&page->objects[i]);
        check->anchored |= text_equal(mark.text, check->anchor);
        check->changed |= !bsearch(mark.text, check->marks, check->mark_count, MARK_SIZE, by_mark);
    }
    return 0;
}

static int check_range(struct store *store, enum store_priority priority, const char *root,
                       char *line, bool *moved, struct err *err) {
    const char *path = strsep(&line, " ");
    const char *after = strsep(&line, " ");
    const char *anchor = strsep(&line, " ");
    if (!line) {
        *moved = true;
        return 0;
    }
    struct check check = {.anchor = anchor,
                          .marks = line,
                          .mark_count = strlen(line) / MARK_SIZE,
                          .anchored = text_equal(anchor, "-")};
    char *prefix = xasprintf("%s%s", root, path);
    char *start_after = text_equal(after, "-") ? NULL : xasprintf("%s%s", root, after);
    int rc = store_list(store, priority, prefix, true, start_after, compare, &check, err);
    free(start_after);
    free(prefix);
    *moved = check.changed || !check.anchored;
    return rc;
}

int folder_tip_moved(struct store *store, enum store_priority priority, const char *root,
                     const char *tip, bool *moved, struct err *err) {
    char *lines = xstrdup(tip);
    char *rest = lines;
    int rc;
    do
        rc = check_range(store, priority, root, strsep(&rest, "\n"), moved, err);
    while (rc == 0 && !*moved && rest && *rest);
    free(lines);
    return rc;
}
