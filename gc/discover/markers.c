#include "gc/discover/markers.h"

#include "backend/ops.h"
#include "base/mem.h"
#include "base/text.h"
#include "gc/model/reserved.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#define STAGE "looking for tables"

enum {
    FIRST_PAGE_KEYS = 50, /* a marker is nearly always among the first keys of its folder */
    NEAR_TABLE_PAGES = 4,
    NEAR_FOLDER_PAGES = 1000,
    FEW_SHORT_NAMES =
        16, /* more folders than this with names of two letters spread a table's files */
};

void markers_add_tables(struct known_tables *tables, const char *root, format_set set) {
    for (size_t i = 0; i < format_count; i++)
        if (set & (1U << i))
            known_tables_add(tables, root, strlen(root), formats[i]);
}

/* Only a folder with a hidden name marks a table by that name alone, since the others are common.
 */
static bool is_hidden_marker_folder(const struct format *format, const char *name) {
    for (const char *const *marker = format->markers; *marker; marker++)
        if (marker_is_hidden(*marker) && text_equal(text_after(*marker, name), "/"))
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

/* The keys that mark one table are listed together, so it is enough to compare with the last few.
 */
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
    const char *own = reserved_folder_in(key);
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

/* Where a listing goes on. Both are NULL at its start and after its end. */
struct position {
    char *token;
    char *after; /* used in place of the token, if it is set */
};

static void position_clear(struct position *position) {
    free(position->token);
    free(position->after);
    *position = (struct position){0};
}

/* A table's own entries come in runs, such as "day=..." or "part-...". Gives the text that follows
 * the run in which the page ends, or NULL. */
static char *past_last_run(const struct listing *page, const char *folder) {
    const char *last = page->count > 0 ? page->objects[page->count - 1].key : "";
    if (page->folders.count > 0 && strcmp(page->folders.items[page->folders.count - 1], last) > 0)
        last = page->folders.items[page->folders.count - 1];
    const char *name = text_after(last, folder);
    const char *end = name ? strchr(name, '=') : NULL;
    if (name && text_starts_with(name, "part-"))
        end = strchr(name, '-');
    return end ? xasprintf("%.*s%c", (int)(end - last), last, *end + 1) : NULL;
}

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

/* Lists the page at the position, which it moves on. */
static int list_page(struct probe *probe, const char *prefix, unsigned max_keys,
                     struct position *position, struct strings *folders, struct err *err) {
    bool leap = probe->out->formats && position->after;
    struct store_request request = {
        .op = STORE_LIST,
        .priority = probe->work->priority,
        .key = prefix,
        .list = {.by_folder = true,
                 .token = leap ? NULL : position->token,
                 .start_after = leap ? position->after : NULL,
                 .max_keys = max_keys},
    };
    probe->out->requests++;
    int rc = store_run(probe->store, &request, err);
    position_clear(position);
    if (rc < 0)
        return -1;
    struct listing *page = &request.list.page;
    note_markers(probe, page);
    for (size_t i = 0; folders && i < page->folders.count; i++)
        strings_add(folders, page->folders.items[i]);
    for (size_t i = 0; folders && i < page->skipped.count; i++)
        strings_add(&probe->out->links, page->skipped.items[i]);
    rc = work_step(probe->work, STAGE, 0, 0, err);
    if (rc == 0 && page->next)
        *position = (struct position){xstrdup(page->next),
                                      folders ? past_last_run(page, probe->folder) : NULL};
    listing_free(page);
    return rc;
}

static int probe_marker(struct probe *probe, const char *marker, format_set wanted,
                        struct err *err) {
    char *prefix = xasprintf("%s%s", probe->folder, marker);
    struct position position = {0};
    int rc;
    do {
        rc = list_page(probe, prefix, position.token ? 0 : FIRST_PAGE_KEYS, &position, NULL, err);
    } while (position.token && !(probe->out->formats & wanted));
    position_clear(&position);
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

/* A folder of metadata that is there and may not be listed counts as a table, so that its reader
 * can say that it was withheld. */
static int probe_markers(struct probe *probe, bool listed_all, struct err *err) {
    for (size_t f = 0; f < format_count; f++) {
        format_set wanted = 1U << f;
        for (const char *const *marker = formats[f]->markers; *marker; marker++) {
            if ((probe->out->formats & wanted) || (listed_all && !may_hold(probe, *marker)) ||
                probe_marker(probe, *marker, wanted, err) == 0)
                continue;
            if (err->code != ERR_DENIED)
                return -1;
            if (formats[f]->read && marker == formats[f]->markers && may_hold(probe, *marker))
                probe->out->formats |= wanted;
        }
    }
    return 0;
}

static bool is_short(const char *name) {
    return strlen(name) <= strlen("ab/");
}

static bool is_tables_own(format_set set, const char *name) {
    for (size_t f = 0; f < format_count; f++) {
        if (!(set & (1U << f)))
            continue;
        for (const char *const *marker = formats[f]->markers; *marker; marker++)
            if (text_starts_with(*marker, name))
                return true;
        for (const char *const *data = formats[f]->data_folders; data && *data; data++)
            if (fnmatch(*data, name, 0) == 0)
                return true;
    }
    return false;
}

static void drop_tables_own(struct folder_probe *probe, size_t root_length) {
    struct strings all = probe->folders;
    size_t short_names = 0;
    for (size_t i = 0; i < all.count; i++)
        short_names += is_short(all.items[i] + root_length);
    probe->folders = (struct strings){0};
    for (size_t i = 0; i < all.count; i++) {
        const char *name = all.items[i] + root_length;
        if (!is_tables_own(probe->formats, name) &&
            !(is_short(name) && short_names > FEW_SHORT_NAMES))
            strings_add(&probe->folders, all.items[i]);
    }
    strings_free(&all);
}

static int look_for_trash(struct probe *probe, struct err *err) {
    char *prefix = xasprintf("%s" RESERVED_TRASH, probe->folder);
    struct store_request request = {.op = STORE_LIST,
                                    .priority = probe->work->priority,
                                    .key = prefix,
                                    .list.max_keys = FIRST_PAGE_KEYS};
    probe->out->requests++;
    int rc = store_run(probe->store, &request, err);
    for (size_t i = 0; rc == 0 && i < request.list.page.count; i++)
        probe->out->has_trash |= !text_ends_with(request.list.page.objects[i].key, "/");
    store_request_discard(&request);
    free(prefix);
    return rc < 0 && err->code != ERR_DENIED ? -1 : 0;
}

static int list_rest(struct probe *probe, struct position *position, enum probe_depth depth,
                     struct err *err) {
    struct folder_probe *out = probe->out;
    for (unsigned pages = 1; position->token; pages++) {
        out->cut =
            depth == PROBE_NEAR && pages >= (out->formats ? NEAR_TABLE_PAGES : NEAR_FOLDER_PAGES);
        if (out->cut)
            break;
        if (list_page(probe, probe->folder, 0, position, &out->folders, err) < 0)
            return -1;
    }
    if (!out->formats)
        return may_hold(probe, RESERVED_TRASH) ? look_for_trash(probe, err) : 0;
    drop_tables_own(out, strlen(probe->folder));
    strings_free(&out->links);
    return 0;
}

int markers_probe(struct store *store, const char *folder, enum probe_depth depth,
                  struct work *work, struct folder_probe *out, struct err *err) {
    *out = (struct folder_probe){0};
    if (reserved_folder_in(folder))
        return 0;
    struct probe probe = {.store = store, .folder = folder, .work = work, .out = out};
    struct position position = {0};
    int rc = list_page(&probe, folder, 0, &position, &out->folders, err);
    if (rc == 0)
        rc = probe_markers(&probe, !position.token, err);
    if (rc == 0 && depth != PROBE_FORMATS)
        rc = list_rest(&probe, &position, depth, err);
    if (rc < 0 || depth == PROBE_FORMATS)
        folder_probe_free(out);
    position_clear(&position);
    return rc;
}

void folder_probe_free(struct folder_probe *probe) {
    strings_free(&probe->folders);
    strings_free(&probe->links);
}
