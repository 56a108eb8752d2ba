#include "fs/meters.h"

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
    pthread_mutex_t lock;   /* guards all below */
    struct meter *items;
    size_t count;
    uint64_t last_tag;
};

struct meters *meters_new(void) {
    struct meters *meters = xcalloc(1, sizeof *meters);
    pthread_mutex_init(&meters->lock, NULL);
    return meters;
}

void meters_free(struct meters *meters) {
    if (!meters)
        return;
    pthread_mutex_destroy(&meters->lock);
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
    pthread_mutex_lock(&meters->lock);
    uint64_t tag = ++meters->last_tag;
    *ARRAY_ADD(meters->items, meters->count) = (struct meter){.tag = tag, .ancestor = ancestor};
    meters->running = meters->count;
    pthread_mutex_unlock(&meters->lock);
    return tag;
}

struct cache_origin meters_stop(struct meters *meters, uint64_t tag) {
    struct cache_origin bytes = {0};
    pthread_mutex_lock(&meters->lock);
    struct meter *meter = find(meters, tag);
    if (meter) {
        bytes = meter->bytes;
        *meter = meters->items[--meters->count];
        meters->running = meters->count;
    }
    pthread_mutex_unlock(&meters->lock);
    return bytes;
}

uint64_t meters_tag(struct meters *meters, pid_t thread) {
    uint64_t tag = 0;
    while (!tag && meters->running > 0 && (thread = process_parent(thread)) > 0) {
        pthread_mutex_lock(&meters->lock);
        for (size_t i = 0; i < meters->count; i++)
            if (meters->items[i].ancestor == thread)
                tag = meters->items[i].tag;
        pthread_mutex_unlock(&meters->lock);
    }
    return tag;
}

void meters_add(struct meters *meters, uint64_t tag, const struct cache_origin *origin) {
    if (tag == 0)
        return;
    pthread_mutex_lock(&meters->lock);
    struct meter *meter = find(meters, tag);
    if (meter) {
        meter->bytes.memory += origin->memory;
        meter->bytes.disk += origin->disk;
        meter->bytes.store += origin->store;
    }
    pthread_mutex_unlock(&meters->lock);
}
