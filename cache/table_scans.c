#include "cache/table_scans.h"

#include "base/mem.h"
#include "base/text.h"
#include "cache/state.h"

#include <stdlib.h>
#include <string.h>

#define SCAN_PAUSE_US (2 * QUIET_US) /* a longer one ends a scan */
enum {
    SCAN_COUNT = 4,
    FEWEST_READ = 16,
    /* Once one file in READ_TO_START has been read, each further one pays for FILES_PER_READ. */
    READ_TO_START = 12,
    FILES_PER_READ = 32,
    MOST_FILES = 8192, /* in a larger table, nothing is fetched */
    FILES_AT_ONCE = 128,
};

struct table_scan {
    char *root; /* NULL: unused */
    /* The first and the last folder that it has read in. It may well filter out the others. */
    char *low, *high;
    int64_t last_us;
    size_t read, credit;
    struct object *files; /* in that range, by the listings, once FEWEST_READ have been read */
    size_t count, next;
};

struct table_scans {
    struct table_scan items[SCAN_COUNT];
};

struct table_scans *table_scans_new(void) {
    return xcalloc(1, sizeof(struct table_scans));
}

static void drop_files(struct table_scan *scan) {
    for (size_t i = 0; i < scan->count; i++)
        object_free(&scan->files[i]);
    free(scan->files);
    scan->files = NULL;
    scan->count = scan->next = 0;
}

static void scan_clear(struct table_scan *scan) {
    drop_files(scan);
    free(scan->root);
    free(scan->low);
    free(scan->high);
    *scan = (struct table_scan){0};
}

void table_scans_free(struct table_scans *scans) {
    for (size_t i = 0; i < SCAN_COUNT; i++)
        scan_clear(&scans->items[i]);
    free(scans);
}

/* The table's scan, which is new if there was none or it has paused. */
static struct table_scan *scan_of(struct cache *cache, const char *key, size_t root_length) {
    int64_t now_us = cache_now_us(cache);
    struct table_scan *scans = cache->table_scans->items, *found = NULL, *oldest = scans;
    for (struct table_scan *scan = scans; scan < scans + SCAN_COUNT; scan++) {
        if (scan->root && now_us - scan->last_us > SCAN_PAUSE_US)
            scan_clear(scan);
        if (scan->root && strlen(scan->root) == root_length && text_starts_with(key, scan->root))
            found = scan;
        if (scan->last_us < oldest->last_us)
            oldest = scan;
    }
    if (!found) {
        scan_clear(found = oldest);
        found->root = xstrndup(key, root_length);
    }
    found->last_us = now_us;
    return found;
}

static void widen(struct table_scan *scan, const char *key) {
    char *folder = xstrndup(key, key_folder_length(key));
    if (!scan->low || strcmp(folder, scan->low) < 0) {
        text_assign(&scan->low, folder);
    }
    if (!scan->high || strcmp(folder, scan->high) > 0) {
        text_assign(&scan->high, folder);
    }
    free(folder);
}

static bool is_past(const struct table_scan *scan, const char *key) {
    return strncmp(key, scan->high, strlen(scan->high)) > 0;
}

static void list_files(const struct cache *cache, struct table_scan *scan) {
    size_t root_length = strlen(scan->root);
    char *after = xstrdup(scan->low);
    struct object files[FILES_AT_ONCE];
    size_t count;
    drop_files(scan);
    while (scan->count <= MOST_FILES && !is_past(scan, after) &&
           (count = cache->hints.following(cache->hints.context, scan->root, after, files,
                                           COUNT_OF(files))) > 0) {
        const char *last = files[count - 1].key;
        free(after);
        after = key_is_hidden(last, root_length) /* the rest of a log is passed over */
                    ? xasprintf("%.*s\xff", (int)key_folder_length(last), last)
                    : xstrdup(last);
        for (size_t i = 0; i < count; i++) {
            if (key_is_parquet(files[i].key) && !is_past(scan, files[i].key) &&
                !key_is_hidden(files[i].key, root_length))
                *ARRAY_ADD(scan->files, scan->count) = files[i];
            else
                object_free(&files[i]);
        }
    }
    free(after);
    if (scan->count > MOST_FILES)
        drop_files(scan);
}

static void spend_credit(struct cache *cache, struct table_scan *scan) {
    for (; scan->credit > 0 && scan->next < scan->count; scan->next++) {
        enum footer_guess outcome = footer_load_on_guess(cache, &scan->files[scan->next]);
        if (outcome == GUESS_NO_ROOM)
            return;
        scan->credit -= outcome == GUESS_LOADING;
    }
}

void table_scans_note_file(struct cache *cache, const char *key) {
    struct cache_hint hint;
    cache->hints.describe(cache->hints.context, key, &hint);
    if (!hint.in_table || hint.in_log || key_is_hidden(key, hint.table_length))
        return;
    struct table_scan *scan = scan_of(cache, key, hint.table_length);
    scan->read++;
    widen(scan, key);
    /* More partitions are listed as the query gets to them, so the files are counted anew each time
     * that it has read twice as many. */
    bool has_doubled = (scan->read & (scan->read - 1)) == 0;
    if (has_doubled && scan->read >= FEWEST_READ && scan->read <= MOST_FILES)
        list_files(cache, scan);
    if (scan->next == scan->count || scan->read * READ_TO_START < scan->count)
        return;
    scan->credit = least(scan->credit + FILES_PER_READ, FILES_AT_ONCE);
    spend_credit(cache, scan);
}
