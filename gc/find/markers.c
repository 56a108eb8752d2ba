#include "gc/find/markers.h"

#include "backend/ops.h"
#include "base/mem.h"
#include "base/text.h"
#include "gc/own.h"

#include <stdlib.h>
#include <string.h>

#define STAGE "looking for tables"

/* A marker is nearly always among the first keys of its folder. */
enum { FIRST_PAGE_KEYS = 50 };

void markers_add_tables(struct known_tables *tables, const char *root, format_set set) {
    for (size_t i = 0; i < format_count; i++)
        if (set & (1U << i))
            known_tables_add(tables, root, strlen(root), formats[i]);
}

/* Other formats' folders have everyday names, so those count only by what they hold. */
static bool is_hidden_marker_folder(const struct format *format, const char *name) {
    for (const char *const *marker = format->markers; *marker; marker++)
        if (strchr("._", **marker) && text_equal(text_after(*marker, name), "/"))
            return true;
    return false;
}

/* Whether a link of this name stands where a table keeps its metadata; if so, which table's. */
static const struct format *hidden_by(const char *link, size_t *root_length) {
    for (size_t i = 0; i < format_count; i++) {
        *root_length = key_folder_length(link);
        if (is_hidden_marker_folder(formats[i], key_name(link)) ||
            formats[i]->recognise(link, root_length))
            return formats[i];
    }
    return NULL;
}

/* Markers come in runs, so a look at the last few keeps the list short. */
static void add_once(struct known_tables *tables, const char *key, size_t length,
                     const struct format *format) {
    for (size_t i = 1; i <= format_count && i <= tables->count; i++) {
        const struct known_table *table = &tables->items[tables->count - i];
        if (table->format == format && strlen(table->root) == length &&
            memcmp(table->root, key, length) == 0)
            return;
    }
    known_tables_add(tables, key, length, format);
}

static void add_root(struct known_tables *tables, const char *key, size_t length,
                     const struct format *format, const char *prefix) {
    const char *own = own_folder_in(key);
    if (length >= strlen(prefix) && (!own || (size_t)(own - key) >= length))
        add_once(tables, key, length, format);
}

void markers_scan_page(const struct listing *page, const char *prefix,
                       struct known_tables *tables) {
    size_t length;
    for (size_t i = 0; i < page->count; i++)
        for (size_t f = 0; f < format_count; f++)
            if (formats[f]->recognise(page->objects[i].key, &length))
                add_root(tables, page->objects[i].key, length, formats[f], prefix);
    for (size_t i = 0; i < page->skipped.count; i++) {
        const struct format *format = hidden_by(page->skipped.items[i], &length);
        if (format)
            add_root(tables, page->skipped.items[i], length, format, prefix);
    }
}

struct walk {
    const char *prefix;
    struct work *work;
    struct known_tables *tables;
    uint64_t keys;
};

static int walk_page(void *context, struct listing *page, struct err *err) {
    struct walk *walk = context;
    markers_scan_page(page, walk->prefix, walk->tables);
    walk->keys += page->count;
    return work_step(walk->work, STAGE, walk->keys, 0, err);
}

int markers_walk(struct store *store, const char *prefix, struct work *work,
                 struct known_tables *tables, struct err *err) {
    struct walk walk = {.prefix = prefix, .work = work, .tables = tables};
    int rc = store_walk(store, work->priority, prefix, walk_page, &walk, err);
    known_tables_sort(tables);
    return rc;
}

struct probe {
    struct store *store;
    const char *folder;
    struct work *work;
    struct folder_probe *out;
};

static void note_markers(struct probe *probe, const struct listing *page) {
    struct known_tables tables = {0};
    markers_scan_page(page, probe->folder, &tables);
    for (size_t f = 0; f < format_count; f++) {
        bool marked = false;
        for (size_t i = 0; i < tables.count; i++)
            marked |= tables.items[i].format == formats[f] &&
                      text_equal(tables.items[i].root, probe->folder);
        size_t length;
        for (size_t i = 0; i < page->folders.count; i++)
            marked |= formats[f]->recognise(page->folders.items[i], &length) &&
                      length == strlen(probe->folder);
        probe->out->formats |= (format_set)marked << f;
    }
    known_tables_free(&tables);
}

/* Lists the page after *token, which it replaces; that is NULL at the start and after the end. */
static int list_page(struct probe *probe, const char *prefix, unsigned max_keys, char **token,
                     struct strings *folders, struct err *err) {
    struct store_request request = {
        .op = STORE_LIST,
        .priority = probe->work->priority,
        .key = prefix,
        .list = {.by_folder = true, .token = *token, .max_keys = max_keys},
    };
    probe->out->requests++;
    int rc = store_run(probe->store, &request, err);
    free(*token);
    *token = NULL;
    if (rc < 0)
        return -1;
    struct listing *page = &request.list.page;
    note_markers(probe, page);
    for (size_t i = 0; folders && i < page->folders.count; i++)
        strings_add(folders, page->folders.items[i]);
    rc = work_step(probe->work, STAGE, 0, 0, err);
    if (rc == 0)
        *token = xstrdup(page->next);
    listing_free(page);
    return rc;
}

static int probe_marker(struct probe *probe, const char *marker, format_set wanted,
                        struct err *err) {
    char *prefix = xasprintf("%s%s", probe->folder, marker);
    char *token = NULL;
    int rc;
    do {
        rc = list_page(probe, prefix, token ? 0 : FIRST_PAGE_KEYS, &token, NULL, err);
    } while (token && !(probe->out->formats & wanted));
    free(token);
    free(prefix);
    return rc;
}

/* Whether the folder, all of which has been listed, has the subfolder that the marker lies in. */
static bool may_hold(const struct probe *probe, const char *marker) {
    const char *slash = strchr(marker, '/');
    if (!slash)
        return false;
    char *folder = xasprintf("%s%.*s", probe->folder, (int)(slash + 1 - marker), marker);
    bool found = strings_contain(&probe->out->folders, folder);
    free(folder);
    return found;
}

static int probe_markers(struct probe *probe, bool listed_all, struct err *err) {
    for (size_t f = 0; f < format_count; f++) {
        format_set wanted = 1U << f;
        for (const char *const *marker = formats[f]->markers; *marker; marker++)
            if (!(probe->out->formats & wanted) && (!listed_all || may_hold(probe, *marker)) &&
                probe_marker(probe, *marker, wanted, err) < 0)
                return -1;
    }
    return 0;
}

int markers_probe(struct store *store, const char *folder, bool whole, struct work *work,
                  struct folder_probe *out, struct err *err) {
    *out = (struct folder_probe){0};
    if (own_folder_in(folder))
        return 0;
    struct probe probe = {.store = store, .folder = folder, .work = work, .out = out};
    char *token = NULL;
    int rc = list_page(&probe, folder, 0, &token, &out->folders, err);
    if (rc == 0)
        rc = probe_markers(&probe, !token, err);
    while (rc == 0 && token && whole && !out->formats)
        rc = list_page(&probe, folder, 0, &token, &out->folders, err);
    if (rc < 0 || !whole || out->formats)
        strings_free(&out->folders);
    free(token);
    return rc;
}
