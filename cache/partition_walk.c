#include "cache/partition_walk.h"

#include "base/mem.h"
#include "base/text.h"
#include "cache/state.h"

#include <stdlib.h>
#include <string.h>

enum {
    /* Threads that share a list of files may be this many files apart. */
    NEARBY = 4,
    FEWEST_AHEAD = 12,
    MOST_AHEAD = 96,
};

static size_t parent_length_of(const char *key) {
    return key_parent_length(key, key_folder_length(key));
}

static bool are_in_sibling_partitions(const char *a, const char *b) {
    size_t folder = key_folder_length(a), parent = parent_length_of(a);
    return memchr(a + parent, '=', folder - parent) && parent_length_of(b) == parent &&
           strncmp(a, b, parent) == 0 && strncmp(a, b, folder) != 0;
}

/* The index of `high` among the files that follow `low`, if it is near and no other partition lies
 * between them; else `count`. */
static size_t find_neighbour(const struct object *files, size_t count, const char *low,
                             const char *high) {
    for (size_t i = 0; i < count && i < NEARBY; i++) {
        if (text_equal(files[i].key, high))
            return i;
        if (strncmp(files[i].key, low, key_folder_length(low)) != 0 &&
            strncmp(files[i].key, high, key_folder_length(high)) != 0)
            break;
    }
    return count;
}

/* Fetches what follows `high`, if that is a neighbour of `low`. Returns how many files that is. */
static size_t fetch_after(struct cache *cache, const char *low, const char *high, size_t ahead) {
    struct object files[NEARBY + MOST_AHEAD];
    size_t parent_length = parent_length_of(low);
    char *parent = xstrndup(low, parent_length);
    size_t count = cache->hints.following(cache->hints.context, parent, low, files, NEARBY + ahead);
    size_t first = find_neighbour(files, count, low, high) + 1, end = least(first + ahead, count);
    for (size_t i = first; i < end; i++)
        if (key_is_parquet(files[i].key) && !key_is_hidden(files[i].key, parent_length))
            footer_load_on_guess(cache, &files[i]);
    if (first < end) {
        text_assign(&cache->partition_walk.batch_first, high);
        text_assign(&cache->partition_walk.batch_last, files[end - 1].key);
    }
    for (size_t i = 0; i < count; i++)
        object_free(&files[i]);
    free(parent);
    return excess(end, first);
}

/* A reader that has used up a batch gets another, of half as many files as it has had in all. */
static bool continues_walk(struct cache *cache, const char *key) {
    struct partition_walk *walk = &cache->partition_walk;
    if (walk->fetched == 0 || strcmp(key, walk->batch_first) < 0)
        return false;
    if (strcmp(key, walk->batch_last) <= 0)
        return walk->fetched > FEWEST_AHEAD;
    size_t ahead = most(FEWEST_AHEAD, least(walk->fetched / 2, MOST_AHEAD));
    size_t count = fetch_after(cache, walk->batch_last, key, ahead);
    walk->fetched += count;
    return count > 0;
}

void partition_walk_note_open(struct cache *cache, const char *key) {
    struct partition_walk *walk = &cache->partition_walk;
    const char *last = walk->last_opened;
    if (!continues_walk(cache, key) && last && are_in_sibling_partitions(last, key)) {
        bool is_after = strcmp(key, last) > 0;
        walk->fetched =
            fetch_after(cache, is_after ? last : key, is_after ? key : last, FEWEST_AHEAD);
    }
    text_assign(&walk->last_opened, key);
}

void partition_walk_free(struct partition_walk *walk) {
    free(walk->last_opened);
    free(walk->batch_first);
    free(walk->batch_last);
}

struct dataset_guess {
    struct cache *cache;
    char *folder;
};

/* A table that has a log has its schema there. */
static void fetch_schema(void *argument) {
    struct dataset_guess *guess = argument;
    const struct cache_hints *hints = &guess->cache->hints;
    const char *folder = guess->folder;
    struct cache_hint hint;
    hints->describe(hints->context, folder, &hint);
    struct object files[NEARBY];
    size_t count =
        hint.in_table ? 0 : hints->following(hints->context, folder, folder, files, NEARBY);
    bool found = false;
    for (size_t i = 0; i < count; i++) {
        if (!found && key_is_parquet(files[i].key) &&
            !key_is_hidden(files[i].key, strlen(folder))) {
            found = true;
            footer_load_on_guess(guess->cache, &files[i]);
        }
        object_free(&files[i]);
    }
    free(guess->folder);
    free(guess);
}

void cache_expect_dataset(struct cache *cache, const char *folder) {
    struct dataset_guess *guess = xmalloc(sizeof *guess);
    *guess = (struct dataset_guess){cache, xstrdup(folder)};
    pool_submit(cache->planner, fetch_schema, guess);
}
