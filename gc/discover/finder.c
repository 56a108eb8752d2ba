#include "gc/discover/finder.h"

#include "base/lock.h"
#include "base/mem.h"
#include "base/text.h"
#include "gc/discover/folder_tree.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

enum { ANSWER_SLOTS = 4096 };
#define BEYOND_MAX_AGE_MS MINUTE_MS

struct answer {
    char *folder; /* with its store's identity before it */
    format_set formats;
    int64_t asked_us;
};

struct source_tree {
    char *name;
    struct folder_tree *tree; /* it and `losses` belong to the thread that set `busy` */
    uint64_t losses;          /* those that the tree has been told of */
    bool busy;
    struct strings doubts;
};

struct finder {
    struct stores *stores;
    struct clock *clock;
    _Atomic uint64_t losses;
    struct lock lock; /* guards the rest, and is never held while listing */
    struct answer answers[ANSWER_SLOTS];
    struct source_tree **trees;
    size_t tree_count;
};

struct finder *finder_new(struct stores *stores, struct clock *clock) {
    struct finder *finder = xcalloc(1, sizeof *finder);
    finder->stores = stores;
    finder->clock = clock;
    lock_init(&finder->lock, LOCK_FINDER);
    return finder;
}

void finder_free(struct finder *finder) {
    for (size_t i = 0; i < ANSWER_SLOTS; i++)
        free(finder->answers[i].folder);
    for (size_t i = 0; i < finder->tree_count; i++) {
        folder_tree_free(finder->trees[i]->tree);
        strings_free(&finder->trees[i]->doubts);
        free(finder->trees[i]->name);
        free(finder->trees[i]);
    }
    free((void *)finder->trees);
    lock_destroy(&finder->lock);
    free(finder);
}

static int formats_at(struct finder *finder, struct store *store, const char *folder,
                      int64_t max_age_ms, struct work *work, format_set *out, struct err *err) {
    char *name = xasprintf("%s %s", store->identity, folder);
    struct answer *answer = &finder->answers[XXH3_64bits(name, strlen(name)) % ANSWER_SLOTS];
    int64_t now_us = finder->clock->steady_us(finder->clock);
    lock_take(&finder->lock);
    bool known = text_equal(answer->folder, name) && now_us - answer->asked_us < max_age_ms * 1000;
    *out = known ? answer->formats : 0;
    lock_release(&finder->lock);

    struct folder_probe probe;
    int rc = known ? 0 : markers_probe(store, folder, PROBE_FORMATS, work, &probe, err);
    if (known || rc < 0) {
        free(name);
        return rc;
    }
    *out = probe.formats;
    lock_take(&finder->lock);
    free(answer->folder);
    *answer = (struct answer){name, probe.formats, now_us};
    lock_release(&finder->lock);
    return 0;
}

/* The folders above one key in one store. */
struct ascent {
    struct finder *finder;
    struct store *store;
    size_t source_length; /* a shorter folder is beyond the source */
    size_t shortest;      /* of the folders to look at */
    int64_t max_age_ms;
    struct work *work;
    struct strings folders;
    format_set *found;
};

static int probe_ancestor(void *context, size_t index, struct err *err) {
    struct ascent *ascent = context;
    const char *folder = ascent->folders.items[index];
    bool beyond = strlen(folder) < ascent->source_length;
    if (formats_at(ascent->finder, ascent->store, folder,
                   beyond ? BEYOND_MAX_AGE_MS : ascent->max_age_ms, ascent->work,
                   &ascent->found[index], err) == 0)
        return 0;
    /* Credentials that reach only the source are common. */
    return beyond && err->code == ERR_DENIED ? 0 : -1;
}

static int ascend(struct ascent *ascent, const char *key, struct tables_above *out,
                  struct err *err) {
    for (size_t length = ascent->shortest; length < strlen(key); length++)
        if (length == 0 || key[length - 1] == '/')
            strings_adopt(&ascent->folders, xstrndup(key, length));
    ascent->found = xcalloc(ascent->folders.count + 1, sizeof *ascent->found);
    int rc = work_each(ascent->folders.count, probe_ancestor, ascent, err);
    for (size_t i = 0; i < ascent->folders.count; i++) {
        const char *folder = ascent->folders.items[i];
        if (strlen(folder) >= ascent->source_length) {
            markers_add_tables(&out->inside, folder, ascent->found[i]);
            continue;
        }
        const char *url = ascent->store->url;
        char *address = xasprintf("%s%s%s", url, text_ends_with(url, ":///") ? "" : "/", folder);
        markers_add_tables(&out->beyond, address, ascent->found[i]);
        free(address);
    }
    free(ascent->found);
    strings_free(&ascent->folders);
    return rc;
}

/* A local store ends at its own folder, so what is above that needs another. */
static int ascend_local(struct finder *finder, const char *path, struct work *work,
                        struct tables_above *out, struct err *err) {
    const struct source *top;
    if (stores_surroundings(finder->stores, &top, err) < 0)
        return err->code == ERR_DENIED ? 0 : -1;
    struct ascent ascent = {
        .finder = finder, .store = top->store, .source_length = SIZE_MAX, .work = work};
    return ascend(&ascent, path, out, err);
}

int finder_above(struct finder *finder, const struct source *source, const char *key,
                 int64_t max_age_ms, bool beyond, struct work *work, struct tables_above *out,
                 struct err *err) {
    *out = (struct tables_above){0};
    const char *path = source->store->caps.folder;
    if (beyond && path && *path && ascend_local(finder, path + 1, work, out, err) < 0)
        return -1;
    struct ascent ascent = {.finder = finder,
                            .store = source->store,
                            .source_length = strlen(source->prefix),
                            .shortest = beyond ? 0 : strlen(source->prefix),
                            .max_age_ms = max_age_ms,
                            .work = work};
    return ascend(&ascent, key, out, err);
}

void tables_above_free(struct tables_above *above) {
    known_tables_free(&above->inside);
    known_tables_free(&above->beyond);
}

/* Needs the lock. */
static struct source_tree *tree_of(struct finder *finder, const struct source *source,
                                   bool around) {
    char *name = xasprintf("%d %s %s", around, source->store->identity, source->prefix);
    for (size_t i = 0; i < finder->tree_count; i++)
        if (text_equal(finder->trees[i]->name, name)) {
            free(name);
            return finder->trees[i];
        }
    struct source_tree *entry = xcalloc(1, sizeof *entry);
    entry->name = name;
    entry->tree = folder_tree_new(source->prefix);
    *ARRAY_ADD(finder->trees, finder->tree_count) = entry;
    return entry;
}

/* NULL if another search has it. */
static struct source_tree *take_tree(struct finder *finder, const struct source *source,
                                     bool around) {
    lock_take(&finder->lock);
    struct source_tree *entry = tree_of(finder, source, around);
    bool busy = entry->busy;
    entry->busy = true;
    if (!busy) {
        for (size_t i = 0; i < entry->doubts.count; i++)
            folder_tree_doubt(entry->tree, entry->doubts.items[i]);
        strings_free(&entry->doubts);
    }
    lock_release(&finder->lock);
    return busy ? NULL : entry;
}

int finder_search(struct finder *finder, const struct source *source,
                  const struct search_terms *terms, struct work *work, struct search_result *out,
                  struct err *err) {
    struct source_tree *entry;
    while (!(entry = take_tree(finder, source, terms->around)))
        if (work_wait(work, "looking for tables", err) < 0)
            return -1;
    uint64_t losses = finder->losses;
    if (entry->losses != losses)
        folder_tree_end_reuse(entry->tree);
    entry->losses = losses;
    int rc = folder_tree_search(entry->tree, source->store, finder->clock, terms, work, out, err);
    lock_take(&finder->lock);
    entry->busy = false;
    lock_release(&finder->lock);
    return rc;
}

void search_result_free(struct search_result *result) {
    known_tables_free(&result->tables);
    strings_free(&result->trashes);
    strings_free(&result->jobs);
    strings_free(&result->skipped);
    strings_free(&result->links);
}

void finder_note_loss(struct finder *finder) {
    finder->losses++;
}

uint64_t finder_losses(const struct finder *finder) {
    return finder->losses;
}

void finder_doubt(struct finder *finder, const struct source *source, const char *root) {
    lock_take(&finder->lock);
    struct source_tree *entry = tree_of(finder, source, false);
    if (!strings_contain(&entry->doubts, root))
        strings_add(&entry->doubts, root);
    lock_release(&finder->lock);
}

int finder_root_above(struct gc *gc, const char *key, int64_t max_age_ms, struct work *work,
                      char **root, struct err *err) {
    char *inside = xasprintf("%s.", key); /* so that a prefix counts as one of its own folders */
    struct tables_above above;
    int rc = finder_above(gc->finder, gc->source, inside, max_age_ms, false, work, &above, err);
    size_t count = above.inside.count;
    *root = rc == 0 && count > 0 ? xstrdup(above.inside.items[count - 1].root) : NULL;
    tables_above_free(&above);
    free(inside);
    return rc;
}

int gc_table_above(struct gc *gc, const char *key, char **root, struct err *err) {
    struct work work;
    work_init(&work, NULL, STORE_BACKGROUND);
    int rc = finder_root_above(gc, key, MINUTE_MS, &work, root, err);
    work_destroy(&work);
    return rc;
}
