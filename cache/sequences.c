#include "cache/sequences.h"

#include "base/mem.h"
#include "base/text.h"
#include "cache/fetch.h"
#include "cache/state.h"
#include "cache/table_scans.h"

#include <stdlib.h>
#include <string.h>

#define SMALL_FILE (16 * MIB)
#define SMALL_FILE_REQUEST (4 * MIB)
#define SEQUENCE_BYTES (32 * MIB)
enum {
    SEQUENCE_COUNT = 16,
    NEARBY = 6, /* threads that share a list of files may be this many files apart */
    STEPS_TO_START = 2,
    FIRST_CREDIT = 4,
    /* An engine that reads two footers is planning a query over many files. */
    STEPS_TO_START_FOOTERS = 1,
    FIRST_FOOTER_CREDIT = 16,
    DATASET_CREDIT = 8,
    MAX_AHEAD = 64,
    FORGET_AFTER = 8, /* a sequence that has not started ends after this many other files */
    READ_TO_LEAVE_FOLDER = 16,
};

struct sequence {
    uint64_t id;                   /* 0: unused */
    char *first, *last, *frontier; /* read first, read farthest, fetched farthest */
    bool backward, whole;          /* `whole`: its files are read whole, not just their footers */
    unsigned steps, credit;        /* `credit`: how many more files it may fetch */
    unsigned fetched, read;
    uint64_t last_event;
};

struct sequences {
    struct sequence items[SEQUENCE_COUNT];
    uint64_t events;
};

/* A file was read to its end, or is about to be. */
struct step {
    struct cache *cache;
    char *key;
    uint64_t sequence; /* that fetched it ahead */
    bool whole;
};

struct sequences *sequences_new(void) {
    return xcalloc(1, sizeof(struct sequences));
}

static void sequence_clear(struct sequence *sequence) {
    free(sequence->first);
    free(sequence->last);
    free(sequence->frontier);
    *sequence = (struct sequence){0};
}

void sequences_free(struct sequences *sequences) {
    for (size_t i = 0; i < SEQUENCE_COUNT; i++)
        sequence_clear(&sequences->items[i]);
    free(sequences);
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

/* The sequence that the step continues, or NULL. */
static struct sequence *find_sequence(struct cache *cache, const struct step *step) {
    struct sequences *sequences = cache->sequences;
    struct sequence *end = sequences->items + SEQUENCE_COUNT;
    for (struct sequence *sequence = sequences->items; sequence < end; sequence++)
        if (sequence->id && sequence->id == step->sequence)
            return sequence;
    for (struct sequence *sequence = sequences->items; sequence < end; sequence++) {
        bool current =
            sequence->frontier || sequences->events - sequence->last_event <= FORGET_AFTER;
        if (sequence->id && current && are_nearby(cache, sequence->last, step->key))
            return sequence;
    }
    return NULL;
}

static struct sequence *begin_sequence(struct sequences *sequences, const struct step *step) {
    struct sequence *oldest = sequences->items;
    for (size_t i = 0; i < SEQUENCE_COUNT; i++)
        if (sequences->items[i].last_event < oldest->last_event)
            oldest = &sequences->items[i];
    sequence_clear(oldest);
    oldest->id = oldest->last_event = sequences->events;
    oldest->whole = step->whole;
    text_assign(&oldest->first, step->key);
    text_assign(&oldest->last, step->key);
    return oldest;
}

static bool is_beyond(const struct sequence *sequence, const char *key, const char *mark) {
    return sequence->backward ? strcmp(key, mark) < 0 : strcmp(key, mark) > 0;
}

static void follow(struct sequence *sequence, const struct step *step) {
    bool predicted = step->sequence == sequence->id;
    sequence->steps += strcmp(step->key, sequence->first) != 0;
    sequence->read += predicted;
    if (!predicted)
        sequence->whole = step->whole;
    /* Threads that start together give a false direction at first. */
    bool backward = strcmp(step->key, sequence->first) < 0;
    if (!sequence->frontier || (sequence->read == 0 && backward != sequence->backward)) {
        sequence->backward = backward;
        text_assign(&sequence->last, step->key);
        if (sequence->steps < (sequence->whole ? STEPS_TO_START : STEPS_TO_START_FOOTERS))
            return;
        text_assign(&sequence->frontier, step->key);
        sequence->credit = sequence->whole ? FIRST_CREDIT : FIRST_FOOTER_CREDIT;
        return;
    }
    if (is_beyond(sequence, step->key, sequence->last))
        text_assign(&sequence->last, step->key);
    bool overtaken = is_beyond(sequence, step->key, sequence->frontier);
    if (overtaken)
        text_assign(&sequence->frontier, step->key);
    if (predicted || (overtaken && 2 * sequence->read >= sequence->fetched))
        sequence->credit +=
            sequence->fetched - sequence->read + sequence->credit < MAX_AHEAD ? 2 : 1;
}

static size_t list_next(const struct cache *cache, const struct sequence *sequence,
                        struct object *out) {
    const struct cache_hints *hints = &cache->hints;
    size_t max = least(sequence->credit, MAX_AHEAD);
    if (sequence->backward)
        return hints->preceding(hints->context, sequence->frontier, out, max);
    char *prefix = xstrndup(sequence->last, key_folder_length(sequence->last));
    /* A reader that has gone through this many files is likely to go on in the next folder. */
    struct cache_hint hint;
    hints->describe(hints->context, sequence->last, &hint);
    if (sequence->read >= READ_TO_LEAVE_FOLDER && !hint.in_log && !key_is_hidden(sequence->last, 0))
        prefix[key_folder_length(prefix)] = '\0';
    size_t count = hints->following(hints->context, prefix, sequence->frontier, out, max);
    free(prefix);
    return count;
}

/* False if the buffer has no room for it now. */
static bool fetch_file(struct cache *cache, struct sequence *sequence, const struct object *file) {
    bool suits = sequence->whole ? file->size <= SMALL_FILE : key_is_parquet(file->key);
    if (!suits)
        return true;
    struct activity *activity = activity_lock(cache, file);
    bool room = cache->incoming_bytes < SEQUENCE_BYTES;
    bool wanted = activity->opens == 0 && activity_is_worth_a_guess(activity);
    if (room && wanted && sequence->whole)
        room = fetch_span(activity, (struct span){0, file->size},
                          &(struct fetch_order){.kind = FETCH_AHEAD,
                                                .request_bytes = SMALL_FILE_REQUEST}) == file->size;
    else if (room && wanted)
        footer_load(activity);
    if (room && wanted) {
        activity_note_guess(activity);
        activity->sequence = sequence->id;
        sequence->fetched++;
    }
    activity_unlock(activity);
    return room;
}

static void spend_credit(struct cache *cache, struct sequence *sequence) {
    struct object files[MAX_AHEAD];
    size_t count = sequence->credit > 0 ? list_next(cache, sequence, files) : 0;
    bool room = true;
    for (size_t i = 0; i < count; i++) {
        room = room && fetch_file(cache, sequence, &files[i]);
        if (room) {
            text_assign(&sequence->frontier, files[i].key);
            sequence->credit--;
        }
        object_free(&files[i]);
    }
    sequence->credit = (unsigned)least(sequence->credit, MAX_AHEAD);
}

static void advance(struct sequence *sequence, const struct step *step) {
    sequence->last_event = step->cache->sequences->events;
    follow(sequence, step);
    spend_credit(step->cache, sequence);
}

static void step_free(struct step *step) {
    free(step->key);
    free(step);
}

/* An engine that is given a folder lists it, and takes the schema from its first Parquet file. */
static bool begins_dataset(const struct cache *cache, const char *key) {
    if (!cache->hints.just_listed(cache->hints.context, key))
        return false;
    struct cache_hint hint;
    cache->hints.describe(cache->hints.context, key, &hint);
    if (hint.in_log)
        return false;
    struct object files[NEARBY];
    size_t count = cache->hints.preceding(cache->hints.context, key, files, NEARBY);
    bool begins = count < NEARBY;
    for (size_t i = 0; i < count; i++) {
        begins &= !key_is_parquet(files[i].key);
        object_free(&files[i]);
    }
    return begins;
}

static void take_open(void *argument) {
    struct step *step = argument;
    struct sequence *sequence = find_sequence(step->cache, step);
    if (sequence && !sequence->frontier && !sequence->whole) {
        advance(sequence, step);
    } else if (!sequence && begins_dataset(step->cache, step->key)) {
        step->cache->sequences->events++;
        sequence = begin_sequence(step->cache->sequences, step);
        text_assign(&sequence->frontier, step->key);
        sequence->credit = DATASET_CREDIT;
        spend_credit(step->cache, sequence);
    }
    partition_walk_note_open(step->cache, step->key);
    step_free(step);
}

static void take_end(void *argument) {
    struct step *step = argument;
    struct cache *cache = step->cache;
    cache->sequences->events++;
    struct sequence *sequence = find_sequence(cache, step);
    if (sequence)
        advance(sequence, step);
    else if (!step->sequence)
        begin_sequence(cache->sequences, step);
    if (!step->sequence && key_is_parquet(step->key))
        table_scans_note_file(cache, step->key);
    step_free(step);
}

static void submit_step(const struct activity *activity, void (*take)(void *step), bool whole) {
    struct step *step = xmalloc(sizeof *step);
    *step =
        (struct step){activity->cache, xstrdup(activity->object.key), activity->sequence, whole};
    pool_submit(activity->cache->planner, take, step);
}

void sequences_note_open(struct activity *activity) {
    if (!activity->sequence && !activity->cache->closing)
        submit_step(activity, take_open, false);
}

void sequences_note_end(struct activity *activity, bool whole) {
    struct cache *cache = activity->cache;
    whole = whole && activity->object.size <= SMALL_FILE;
    bool counts = activity->sequence || whole || key_is_parquet(activity->object.key);
    if (!counts || cache->closing)
        return;
    submit_step(activity, take_end, whole);
    activity->sequence = 0;
}
