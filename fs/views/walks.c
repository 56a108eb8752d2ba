#include "fs/views/walks.h"

#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_WALKS = 16 };
#define KEPT_BYTES (48 * MIB)
#define PAUSE_US INT64_C(1000000)

struct walk {
    struct snapshot *snapshot; /* NULL: the slot is free */
    pid_t thread;
    int64_t begun_us, moved_us;
    /* For each item, the length of the longest folder that starts there and has been listed. */
    uint16_t *listed;
};

struct walks {
    struct clock *clock;
    pthread_mutex_t lock;
    struct walk slots[MAX_WALKS];
};

struct walks *walks_new(struct clock *clock) {
    struct walks *walks = xcalloc(1, sizeof *walks);
    walks->clock = clock;
    pthread_mutex_init(&walks->lock, NULL);
    return walks;
}

static void end_walk(struct walk *walk) {
    snapshot_release(walk->snapshot);
    free(walk->listed);
    *walk = (struct walk){0};
}

void walks_free(struct walks *walks) {
    for (size_t i = 0; i < MAX_WALKS; i++)
        end_walk(&walks->slots[i]);
    pthread_mutex_destroy(&walks->lock);
    free(walks);
}

/* Takes the lock, ends the walks that have paused for too long, and gives the time. */
static int64_t enter(struct walks *walks) {
    pthread_mutex_lock(&walks->lock);
    int64_t now = walks->clock->steady_us(walks->clock);
    for (size_t i = 0; i < MAX_WALKS; i++)
        if (now - walks->slots[i].moved_us >= PAUSE_US)
            end_walk(&walks->slots[i]);
    return now;
}

/* Ends the walks that moved longest ago, until there is room. */
static struct walk *free_slot(struct walks *walks, size_t bytes) {
    for (;;) {
        struct walk *vacant = NULL;
        struct walk *oldest = NULL;
        size_t total = bytes;
        for (struct walk *walk = walks->slots; walk < walks->slots + MAX_WALKS; walk++) {
            total += walk->snapshot ? walk->snapshot->bytes : 0;
            if (!walk->snapshot)
                vacant = walk;
            else if (!oldest || walk->moved_us < oldest->moved_us)
                oldest = walk;
        }
        if (!oldest || (vacant && total <= KEPT_BYTES))
            return vacant;
        end_walk(oldest);
    }
}

void walks_begin(struct walks *walks, pid_t thread, struct snapshot *snapshot) {
    int64_t now = enter(walks);
    *free_slot(walks, snapshot->bytes) = (struct walk){
        snapshot_hold(snapshot), thread, now, now, xcalloc(snapshot->count + 1, sizeof(uint16_t))};
    pthread_mutex_unlock(&walks->lock);
}

/* Another thread's walk will do if it began at `shared_since` or later. */
static struct walk *newest(struct walks *walks, pid_t thread, const struct place *folder,
                           int64_t shared_since) {
    struct walk *best = NULL;
    for (struct walk *walk = walks->slots; walk < walks->slots + MAX_WALKS; walk++)
        if (walk->snapshot && (walk->thread == thread || walk->begun_us >= shared_since) &&
            snapshot_covers(walk->snapshot, folder) && (!best || walk->begun_us > best->begun_us))
            best = walk;
    return best;
}

struct snapshot *walks_list(struct walks *walks, pid_t thread, const struct place *folder) {
    const char *key = folder->object.key;
    int64_t now = enter(walks);
    struct walk *walk = newest(walks, thread, folder, INT64_MAX);
    struct snapshot *snapshot = NULL;
    if (walk && !text_equal(walk->snapshot->prefix, key)) {
        snapshot = snapshot_hold(walk->snapshot);
        uint16_t *listed = &walk->listed[snapshot_seek(snapshot, key)];
        uint16_t length = (uint16_t)strlen(key);
        if (length > *listed) {
            *listed = length;
            walk->moved_us = now;
        }
    }
    pthread_mutex_unlock(&walks->lock);
    return snapshot;
}

struct snapshot *walks_look_in(struct walks *walks, pid_t thread, const struct place *folder) {
    int64_t now = enter(walks);
    const struct walk *walk = newest(walks, thread, folder, now - PAUSE_US);
    struct snapshot *snapshot = walk ? snapshot_hold(walk->snapshot) : NULL;
    pthread_mutex_unlock(&walks->lock);
    return snapshot;
}
