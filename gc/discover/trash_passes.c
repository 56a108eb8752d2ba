#include "gc/discover/trash_passes.h"

#include "backend/ops.h"
#include "base/mem.h"
#include "base/text.h"
#include "gc/model/reserved.h"

#include <stdlib.h>
#include <string.h>

struct search {
    const struct gc_progress *progress;
    uint64_t seen;
    struct strings keys; /* of manifests and end marks */
};

/* Where `_tarn/trash/` starts in the key, or NULL. */
static const char *trash_in(const char *key) {
    if (text_starts_with(key, RESERVED_TRASH))
        return key;
    const char *at = strstr(key, "/" RESERVED_TRASH);
    return at ? at + 1 : NULL;
}

static int note_keys(void *context, struct listing *page, struct err *err) {
    struct search *search = context;
    for (size_t i = 0; i < page->count; i++) {
        const char *path = trash_in(page->objects[i].key);
        if (path &&
            (text_ends_with(path, "-manifest") || reserved_parse(path).kind == RESERVED_END))
            strings_add(&search->keys, page->objects[i].key);
    }
    search->seen += page->count;
    const struct gc_progress *progress = search->progress;
    if (progress && progress->step &&
        !progress->step(progress->context, "listing", search->seen, 0))
        return err_set(err, ERR_CANCELLED, "stopped while looking for the trash");
    return 0;
}

static int search_above(const struct source *source, const char *prefix, struct search *search,
                        struct err *err) {
    char *folder = xstrdup(prefix);
    int rc = 0;
    while (rc == 0 && strlen(folder) > strlen(source->prefix)) {
        folder[key_folder_length(folder)] = '\0';
        char *trash = xasprintf("%s" RESERVED_TRASH, folder);
        rc = store_walk(source->store, STORE_AHEAD, trash, note_keys, search, err);
        free(trash);
    }
    free(folder);
    return rc;
}

static void add_key(struct trash_passes *passes, const char *key) {
    const char *path = trash_in(key);
    char *folder = xstrndup(key, key_folder_length(key));
    if (passes->count == 0 || !text_equal(passes->items[passes->count - 1].folder, folder))
        *ARRAY_ADD(passes->items, passes->count) = (struct trash_pass){
            .table = xstrndup(key, (size_t)(path - key)), .folder = xstrdup(folder)};
    free(folder);
    struct trash_pass *pass = &passes->items[passes->count - 1];
    enum reserved_kind kind = reserved_parse(path).kind;
    if (kind != RESERVED_END) {
        strings_add(&pass->manifests, key);
        pass->from_newer_release |= kind != RESERVED_MANIFEST;
    } else if (!pass->end) {
        pass->end = xstrdup(key);
    }
}

static int by_table_then_newest(const void *left, const void *right) {
    const struct trash_pass *a = left;
    const struct trash_pass *b = right;
    int order = strcmp(a->table, b->table);
    return order != 0 ? order : strcmp(b->folder, a->folder);
}

static void mark_last(struct trash_passes *passes) {
    const struct trash_pass *newer = NULL;
    for (size_t i = 0; i < passes->count; i++) {
        struct trash_pass *pass = &passes->items[i];
        if (pass->manifests.count == 0)
            continue;
        bool newest = !newer || !text_equal(newer->table, pass->table);
        pass->is_last = newest || (newer->is_last && !pass->end);
        newer = pass;
    }
}

int trash_passes_find(struct trash_passes *out, const struct source *source,
                      const struct gc_request *request, struct err *err) {
    *out = (struct trash_passes){0};
    struct search search = {.progress = request->progress};
    int rc = store_walk(source->store, STORE_AHEAD, request->prefix, note_keys, &search, err);
    if (rc == 0)
        rc = search_above(source, request->prefix, &search, err);
    strings_sort(&search.keys);
    for (size_t i = 0; rc == 0 && i < search.keys.count; i++)
        add_key(out, search.keys.items[i]);
    strings_free(&search.keys);
    if (out->count > 0)
        qsort(out->items, out->count, sizeof *out->items, by_table_then_newest);
    mark_last(out);
    return rc;
}

void trash_passes_free(struct trash_passes *passes) {
    for (size_t i = 0; i < passes->count; i++) {
        free(passes->items[i].table);
        free(passes->items[i].folder);
        free(passes->items[i].end);
        strings_free(&passes->items[i].manifests);
    }
    free(passes->items);
    *passes = (struct trash_passes){0};
}
