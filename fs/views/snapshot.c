#include "fs/views/snapshot.h"

#include "base/mem.h"
#include "base/text.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* What the allocator and the array add to an item's strings. */
enum { ITEM_OVERHEAD = 2 * sizeof(struct object) + 32 };

struct snapshot *snapshot_new(const struct scope *scope, const char *prefix, size_t limit) {
    struct snapshot *snapshot = xcalloc(1, sizeof *snapshot);
    snapshot->holders = 1;
    snapshot->scope = *scope;
    snapshot->prefix = xstrdup(prefix);
    snapshot->limit = limit;
    return snapshot;
}

/* What stands for the item in a listing of the folder above it: itself, or a subfolder. */
static struct object entry_for(const struct object *item, size_t folder_length) {
    const char *slash = strchr(item->key + folder_length, '/');
    if (!slash)
        return object_copy(item);
    return (struct object){.key = xstrndup(item->key, (size_t)(slash + 1 - item->key)),
                           .mtime_ms = item->mtime_ms};
}

static void append(struct snapshot *snapshot, const struct object *object) {
    struct object item =
        snapshot->shallow ? entry_for(object, strlen(snapshot->prefix)) : object_copy(object);
    if (snapshot->count > 0 && text_equal(snapshot->items[snapshot->count - 1].key, item.key)) {
        object_free(&item);
        return;
    }
    snapshot->bytes += ITEM_OVERHEAD + strlen(item.key) + (item.etag ? strlen(item.etag) : 0);
    *ARRAY_ADD(snapshot->items, snapshot->count) = item;
}

static void make_shallow(struct snapshot *snapshot) {
    struct object *items = snapshot->items;
    size_t count = snapshot->count;
    snapshot->items = NULL;
    snapshot->count = snapshot->bytes = 0;
    snapshot->shallow = true;
    for (size_t i = 0; i < count; i++) {
        append(snapshot, &items[i]);
        object_free(&items[i]);
    }
    free(items);
}

void snapshot_add(void *snapshot, const struct object *object) {
    struct snapshot *self = snapshot;
    append(self, object);
    if (!self->shallow && self->bytes > self->limit)
        make_shallow(self);
}

struct snapshot *snapshot_hold(struct snapshot *snapshot) {
    snapshot->holders++;
    return snapshot;
}

void snapshot_release(struct snapshot *snapshot) {
    if (!snapshot || --snapshot->holders > 0)
        return;
    for (size_t i = 0; i < snapshot->count; i++)
        object_free(&snapshot->items[i]);
    free(snapshot->items);
    free(snapshot->prefix);
    free(snapshot);
}

bool snapshot_covers(const struct snapshot *snapshot, const struct place *folder) {
    const char *below = text_after(folder->object.key, snapshot->prefix);
    return scope_equal(&snapshot->scope, &folder->scope) && below && !(*below && snapshot->shallow);
}

/* With `past`, the first item after all that start with `key`. */
static size_t search(const struct snapshot *snapshot, const char *key, bool past) {
    size_t length = strlen(key);
    size_t low = 0;
    size_t high = snapshot->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        int order = strncmp(snapshot->items[middle].key, key, length);
        if (order < 0 || (past && order == 0))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

size_t snapshot_seek(const struct snapshot *snapshot, const char *key) {
    return search(snapshot, key, false);
}

static const struct object *first_under(const struct snapshot *snapshot, const char *start) {
    size_t at = snapshot_seek(snapshot, start);
    bool found = at < snapshot->count && text_starts_with(snapshot->items[at].key, start);
    return found ? &snapshot->items[at] : NULL;
}

bool snapshot_find(const struct snapshot *snapshot, const char *folder, const char *name,
                   struct object *out) {
    char *key = xasprintf("%s%s/", folder, name);
    const struct object *item = first_under(snapshot, key);
    if (!item) {
        key[strlen(key) - 1] = '\0';
        item = first_under(snapshot, key);
        if (item && !text_equal(item->key, key))
            item = NULL;
    }
    free(key);
    if (item)
        *out = entry_for(item, strlen(folder));
    return item != NULL;
}

static bool is_shown(const struct snapshot *snapshot, const struct object *entry,
                     size_t folder_length) {
    const char *name = entry->key + folder_length;
    size_t length = strcspn(name, "/");
    if (length > NAME_MAX || (length <= 2 && strspn(name, ".") == length))
        return false;
    if (name[length] == '/')
        return true;
    char *rival = xasprintf("%s/", entry->key);
    bool hidden = first_under(snapshot, rival) != NULL;
    free(rival);
    return !hidden;
}

bool snapshot_next(const struct snapshot *snapshot, const char *folder, size_t *at,
                   struct object *out) {
    while (*at < snapshot->count && text_starts_with(snapshot->items[*at].key, folder)) {
        *out = entry_for(&snapshot->items[*at], strlen(folder));
        *at = text_ends_with(out->key + strlen(folder), "/") ? search(snapshot, out->key, true)
                                                             : *at + 1;
        if (is_shown(snapshot, out, strlen(folder)))
            return true;
        object_free(out);
    }
    return false;
}
