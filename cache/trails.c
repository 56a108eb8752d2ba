#include "cache/trails.h"

#include "base/mem.h"
#include "base/text.h"
#include "cache/fetch.h"
#include "cache/footers.h"
#include "cache/index.h"
#include "cache/usage.h"

#include <stdlib.h>
#include <string.h>

#define SMALL_FILE (4 * MIB)
#define TRAIL_BYTES (32 * MIB)
enum {
    TRAIL_COUNT = 16,
    NEARBY = 6, /* files; threads that take turns are this far apart */
    STEPS_TO_START = 2,
    FIRST_CREDIT = 4,
    MAX_AHEAD = 64,
    FORGET_AFTER = 8, /* other files, for a trail that has not started */
    READ_TO_LEAVE_FOLDER = 16,
};

struct trail {
    uint64_t id; /* 0: unused */
    char *first, *last, *frontier;
    bool backward, whole;
    unsigned steps, credit;
    unsigned fetched, read;
    uint64_t last_event;
};

struct trails {
    struct trail items[TRAIL_COUNT];
    uint64_t events;
};

/* A file was read to its end. */
struct step {
    struct cache *cache;
    char *key;
    uint64_t trail; /* that fetched it ahead */
    bool whole;
};

struct trails *trails_new(void) {
    return xcalloc(1, sizeof(struct trails));
}

static void trail_clear(struct trail *trail) {
    free(trail->first);
    free(trail->last);
    free(trail->frontier);
    *trail = (struct trail){0};
}

void trails_free(struct trails *trails) {
    for (size_t i = 0; i < TRAIL_COUNT; i++)
        trail_clear(&trails->items[i]);
    free(trails);
}

static void set_key(char **field, const char *key) {
    char *copy = xstrdup(key);
    free(*field);
    *field = copy;
}

static bool are_nearby(const struct cache *cache, const char *a, const char *b) {
    size_t folder = key_folder_length(a);
    int order = strcmp(a, b);
    if (order == 0 || key_folder_length(b) != folder || strncmp(a, b, folder) != 0)
        return false;
    char *prefix = xstrndup(a, folder);
    struct object files[NEARBY];
    size_t count =
        cache->hints.following(cache->hints.context, prefix, order < 0 ? a : b, files, NEARBY);
    bool found = false;
    for (size_t i = 0; i < count; i++) {
        found |= strcmp(files[i].key, order < 0 ? b : a) == 0;
        object_free(&files[i]);
    }
    free(prefix);
    return found;
}

/* The trail that the step continues, or NULL. */
static struct trail *find_trail(struct cache *cache, const struct step *step) {
    struct trails *trails = cache->trails;
    struct trail *end = trails->items + TRAIL_COUNT;
    for (struct trail *trail = trails->items; trail < end; trail++)
        if (trail->id && trail->id == step->trail)
            return trail;
    for (struct trail *trail = trails->items; trail < end; trail++) {
        bool current = trail->frontier || trails->events - trail->last_event <= FORGET_AFTER;
        if (trail->id && current && are_nearby(cache, trail->last, step->key))
            return trail;
    }
    return NULL;
}

static void begin_trail(struct trails *trails, const struct step *step) {
    struct trail *oldest = trails->items;
    for (size_t i = 0; i < TRAIL_COUNT; i++)
        if (trails->items[i].last_event < oldest->last_event)
            oldest = &trails->items[i];
    trail_clear(oldest);
    oldest->id = oldest->last_event = trails->events;
    set_key(&oldest->first, step->key);
    set_key(&oldest->last, step->key);
}

static bool is_beyond(const struct trail *trail, const char *key, const char *mark) {
    return trail->backward ? strcmp(key, mark) < 0 : strcmp(key, mark) > 0;
}

static void follow(struct trail *trail, const struct step *step) {
    bool foreseen = step->trail == trail->id;
    trail->steps += strcmp(step->key, trail->first) != 0;
    trail->read += foreseen;
    if (!foreseen)
        trail->whole = step->whole;
    /* Threads that start together give a false direction at first. */
    bool backward = strcmp(step->key, trail->first) < 0;
    if (!trail->frontier || (trail->read == 0 && backward != trail->backward)) {
        trail->backward = backward;
        set_key(&trail->last, step->key);
        if (trail->steps < STEPS_TO_START)
            return;
        set_key(&trail->frontier, step->key);
        trail->credit = FIRST_CREDIT;
        return;
    }
    if (is_beyond(trail, step->key, trail->last))
        set_key(&trail->last, step->key);
    bool overtaken = is_beyond(trail, step->key, trail->frontier);
    if (overtaken)
        set_key(&trail->frontier, step->key);
    if (foreseen || (overtaken && 2 * trail->read >= trail->fetched))
        trail->credit += trail->fetched - trail->read + trail->credit < MAX_AHEAD ? 2 : 1;
}

static size_t list_next(const struct cache *cache, const struct trail *trail, struct object *out) {
    const struct cache_hints *hints = &cache->hints;
    size_t max = least(trail->credit, MAX_AHEAD);
    if (trail->backward)
        return hints->preceding ? hints->preceding(hints->context, trail->frontier, out, max) : 0;
    char *prefix = xstrndup(trail->last, key_folder_length(trail->last));
    /* A reader that has gone through this many files is likely to go on in the next folder. */
    if (trail->read >= READ_TO_LEAVE_FOLDER && !key_is_hidden(trail->last, 0))
        prefix[key_folder_length(prefix)] = '\0';
    size_t count = hints->following(hints->context, prefix, trail->frontier, out, max);
    free(prefix);
    return count;
}

/* False if the buffer has no room for it now. */
static bool fetch_file(struct cache *cache, struct trail *trail, const struct object *file) {
    bool suits = trail->whole ? file->size <= SMALL_FILE : key_is_parquet(file->key);
    if (!suits || file->size == 0)
        return true;
    struct usage *usage = usage_acquire(cache, file);
    cache_lock(cache);
    bool room = cache->incoming_bytes < TRAIL_BYTES;
    bool wanted = !usage->entry->dead && usage->opens == 0 &&
                  !piece_is_at_hand(cache, usage, (file->size - 1) / PIECE_BYTES);
    if (room && wanted && trail->whole)
        room = fetch_span(cache, usage, (struct span){0, file->size},
                          &(struct fetch_order){FETCH_AHEAD, SMALL_FILE, NULL}) == file->size;
    else if (room && wanted)
        footer_load(cache, usage);
    if (room && wanted) {
        usage->trail = trail->id;
        trail->fetched++;
    }
    usage_release(cache, usage);
    cache_unlock(cache);
    return room;
}

static void spend_credit(struct cache *cache, struct trail *trail) {
    struct object files[MAX_AHEAD];
    size_t count = trail->credit > 0 ? list_next(cache, trail, files) : 0;
    bool room = true;
    for (size_t i = 0; i < count; i++) {
        room = room && fetch_file(cache, trail, &files[i]);
        if (room) {
            set_key(&trail->frontier, files[i].key);
            trail->credit--;
        }
        object_free(&files[i]);
    }
    trail->credit = (unsigned)least(trail->credit, MAX_AHEAD);
}

static void take_step(void *argument) {
    struct step *step = argument;
    struct cache *cache = step->cache;
    cache->trails->events++;
    struct trail *trail = find_trail(cache, step);
    if (trail) {
        trail->last_event = cache->trails->events;
        follow(trail, step);
        spend_credit(cache, trail);
    } else if (!step->trail) {
        begin_trail(cache->trails, step);
    }
    free(step->key);
    free(step);
}

void trails_note_end(struct cache *cache, struct usage *usage, bool whole) {
    whole = whole && usage->object.size <= SMALL_FILE;
    bool counts = usage->trail || whole || key_is_parquet(usage->object.key);
    if (!counts || !cache->hints.following || cache->closing)
        return;
    struct step *step = xmalloc(sizeof *step);
    *step = (struct step){cache, xstrdup(usage->object.key), usage->trail, whole};
    usage->trail = 0;
    pool_submit(cache->planner, take_step, step);
}
