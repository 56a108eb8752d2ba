#include "fs/views/snapshot.h"

#include "base/lock.h"
#include "base/mem.h"
#include "base/text.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum { KEPT_SNAPSHOTS = 8 };
#define KEPT_US (SECOND_MS * 1000)

struct snapshots {
    struct clock *clock;
    struct lock lock;
    struct kept {
        struct snapshot *snapshot;
        int64_t since_us;
    } kept[KEPT_SNAPSHOTS]; /* the newest first */
};

struct snapshot *snapshot_new(const struct scope *scope, const char *prefix) {
    struct snapshot *snapshot = xcalloc(1, sizeof *snapshot);
    snapshot->holders = 1;
    snapshot->scope = *scope;
    snapshot->prefix = xstrdup(prefix);
    return snapshot;
}

void snapshot_add(void *snapshot, const struct object *entry) {
    struct snapshot *self = snapshot;
    const char *name = entry->key + strlen(self->prefix);
    size_t length = strcspn(name, "/");
    if (length > NAME_MAX || (length <= 2 && strspn(name, ".") == length))
        return;
    *ARRAY_ADD(self->entries, self->count) =
        name[length] == '/' ? (struct object){.key = xstrdup(entry->key)} : object_copy(entry);
}

void snapshot_release(struct snapshot *snapshot) {
    if (!snapshot || --snapshot->holders > 0)
        return;
    for (size_t i = 0; i < snapshot->count; i++)
        object_free(&snapshot->entries[i]);
    free(snapshot->entries);
    free(snapshot->prefix);
    free(snapshot);
}

static int compare_key(const void *key, const void *entry) {
    return strcmp(key, ((const struct object *)entry)->key);
}

const struct object *snapshot_find(const struct snapshot *snapshot, const char *name) {
    if (snapshot->count == 0)
        return NULL;
    char *key = xasprintf("%s%s/", snapshot->prefix, name);
    const struct object *entry =
        bsearch(key, snapshot->entries, snapshot->count, sizeof *entry, compare_key);
    key[strlen(key) - 1] = '\0';
    if (!entry)
        entry = bsearch(key, snapshot->entries, snapshot->count, sizeof *entry, compare_key);
    free(key);
    return entry;
}

struct snapshots *snapshots_new(struct clock *clock) {
    struct snapshots *recent = xcalloc(1, sizeof *recent);
    recent->clock = clock;
    lock_init(&recent->lock, LOCK_VIEW_LISTINGS);
    return recent;
}

static void drop(struct kept *kept) {
    snapshot_release(kept->snapshot);
    kept->snapshot = NULL;
}

void snapshots_free(struct snapshots *recent) {
    for (size_t i = 0; i < KEPT_SNAPSHOTS; i++)
        drop(&recent->kept[i]);
    lock_destroy(&recent->lock);
    free(recent);
}

/* Takes the lock, drops what is too old, and gives the time. */
static int64_t enter(struct snapshots *recent) {
    lock_take(&recent->lock);
    int64_t now = recent->clock->steady_us(recent->clock);
    for (size_t i = 0; i < KEPT_SNAPSHOTS; i++)
        if (now - recent->kept[i].since_us >= KEPT_US)
            drop(&recent->kept[i]);
    return now;
}

void snapshots_keep(struct snapshots *recent, struct snapshot *snapshot) {
    int64_t now = enter(recent);
    drop(&recent->kept[KEPT_SNAPSHOTS - 1]);
    memmove(recent->kept + 1, recent->kept, (KEPT_SNAPSHOTS - 1) * sizeof *recent->kept);
    snapshot->holders++;
    recent->kept[0] = (struct kept){snapshot, now};
    lock_release(&recent->lock);
}

struct snapshot *snapshots_find(struct snapshots *recent, const struct place *folder) {
    struct snapshot *found = NULL;
    enter(recent);
    for (size_t i = 0; !found && i < KEPT_SNAPSHOTS; i++) {
        struct snapshot *snapshot = recent->kept[i].snapshot;
        if (snapshot && scope_equal(&snapshot->scope, &folder->scope) &&
            text_equal(snapshot->prefix, folder->object.key))
            found = snapshot;
    }
    if (found)
        found->holders++;
    lock_release(&recent->lock);
    return found;
}
