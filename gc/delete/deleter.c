#include "gc/delete/deleter.h"

#include "backend/ops.h"
#include "base/log.h"
#include "base/mem.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

struct deleter *deleter_new(const char *state_dir, const struct source *source,
                            const struct gc_hooks *hooks, struct clock *clock) {
    struct deleter *deleter = xcalloc(1, sizeof *deleter);
    deleter->source = source;
    deleter->store = source->store;
    deleter->clock = clock;
    if (hooks)
        deleter->hooks = *hooks;
    deleter->state_dir = xstrdup(state_dir);
    pace_init(&deleter->pace);
    return deleter;
}

void deleter_free(struct deleter *deleter) {
    if (!deleter)
        return;
    pace_destroy(&deleter->pace);
    free(deleter->state_dir);
    free(deleter);
}

void deleter_stats(struct deleter *deleter, struct deleter_stats *out) {
    int64_t now_us = deleter->clock->steady_us(deleter->clock);
    *out = (struct deleter_stats){
        .deleted_files = deleter->deleted_files,
        .deleted_bytes = deleter->deleted_bytes,
        .failed_deletes = deleter->failed_deletes,
        .queued = deleter->queued,
        .deletes_per_second = pace_measured(&deleter->pace, now_us),
        .delete_time = latency_summarise(&deleter->delete_time),
    };
}

int64_t deleter_later_ms(const struct deleter *deleter) {
    int64_t host = deleter->clock->now_ms(deleter->clock);
    int64_t store = deleter->store->now_ms(deleter->store);
    return MAX(host, store);
}

int64_t deleter_expiry_ms(const struct deleter *deleter, int64_t duration_ms) {
    int64_t now = deleter_later_ms(deleter);
    return duration_ms > INT64_MAX - now ? INT64_MAX : now + duration_ms;
}

void deleter_announce(const struct deleter *deleter, const char *key, bool exists) {
    if (deleter->hooks.changed)
        deleter->hooks.changed(deleter->hooks.context, key, exists);
}

int deleter_put(const struct deleter *deleter, enum store_priority priority, const char *key,
                const char *text, struct err *err) {
    if (store_put(deleter->store, priority, key, text, strlen(text), (struct store_condition){0},
                  NULL, err) < 0)
        return -1;
    deleter_announce(deleter, key, true);
    return 0;
}

void deleter_discard(const struct deleter *deleter, const char *table, const struct strings *keys) {
    size_t most = deleter->store->caps.most_deletions;
    for (size_t first = 0; first < keys->count; first += most) {
        size_t count = MIN(keys->count - first, most);
        struct store_deletion *items = xcalloc(count, sizeof *items);
        for (size_t i = 0; i < count; i++)
            items[i].key = keys->items[first + i];
        struct store_request request = {
            .op = STORE_DELETE,
            .priority = STORE_BACKGROUND,
            .remove = {.items = items, .count = count, .prune_below = table, .repeat = true}};
        struct err err;
        if (store_run(deleter->store, &request, &err) < 0)
            log_warn("%s and others stay until they expire: %s", items[0].key, err.msg);
        else
            for (size_t i = 0; i < count; i++)
                if (items[i].result == ERR_NONE)
                    deleter_announce(deleter, items[i].key, false);
        free(items);
    }
}
