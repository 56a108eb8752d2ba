#include "fs/meters.h"

#include "base/lock.h"
#include "base/mem.h"
#include "fs/process.h"

#include <stdlib.h>

struct meter {
    uint64_t tag;
    pid_t ancestor;
    struct cache_origin bytes;
};

struct meters {
    _Atomic size_t running; /* `count`, for a look without the lock */
    struct lock lock;       /* guards all below */
    struct meter *items;
    size_t count;
    uint64_t last_tag;
};

struct meters *meters_new(void) {
    struct meters *meters = xcalloc(1, sizeof *meters);
    lock_init(&meters->lock, LOCK_METERS);
    return meters;
}

void meters_free(struct meters *meters) {
    if (!meters)
        return;
    lock_destroy(&meters->lock);
    free(meters->items);
    free(meters);
}

static struct meter *find(struct meters *meters, uint64_t tag) {
    for (size_t i = 0; i < meters->count; i++)
        if (meters->items[i].tag == tag)
            return &meters->items[i];
    return NULL;
}

uint64_t meters_start(struct meters *meters, pid_t ancestor) {
    lock_take(&meters->lock);
    uint64_t tag = ++meters->last_tag;
    *ARRAY_ADD(meters->items, meters->count) = (struct meter){.tag = tag, .ancestor = ancestor};
    meters->running = meters->count;
    lock_release(&meters->lock);
    return tag;
}

struct cache_origin meters_stop(struct meters *meters, uint64_t tag) {
    struct cache_origin bytes = {0};
    lock_take(&meters->lock);
    struct meter *meter = find(meters, tag);
    if (meter) {
        bytes = meter->bytes;
        *meter = meters->items[--meters->count];
        meters->running = meters->count;
    }
    lock_release(&meters->lock);
    return bytes;
}

uint64_t meters_tag(struct meters *meters, pid_t thread) {
    uint64_t tag = 0;
    while (!tag && meters->running > 0 && (thread = process_parent(thread)) > 0) {
        lock_take(&meters->lock);
        for (size_t i = 0; i < meters->count; i++)
            if (meters->items[i].ancestor == thread)
                tag = meters->items[i].tag;
        lock_release(&meters->lock);
    }
    return tag;
}

void meters_add(struct meters *meters, uint64_t tag, const struct cache_origin *origin) {
    if (tag == 0)
        return;
    lock_take(&meters->lock);
    struct meter *meter = find(meters, tag);
    if (meter) {
        meter->bytes.memory += origin->memory;
        meter->bytes.disk += origin->disk;
        meter->bytes.store += origin->store;
    }
    lock_release(&meters->lock);
}
