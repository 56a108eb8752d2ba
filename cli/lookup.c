#include "cli/lookup.h"

#include "backend/ops.h"
#include "base/mem.h"
#include "base/text.h"
#include "gc/discover/markers.h"
#include "gc/discover/stores.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

/* How much of a folder is read for a suggestion. */
enum { MOST_NAMES = 5000 };

int lookup_exists(struct store *store, const char *address, struct err *err) {
    const char *path = uri_local_path(address);
    if (!path)
        return store_has_keys(store, stores_key(store, address), 0, err);
    struct stat status;
    if (stat(path, &status) == 0)
        return 1;
    return errno == ENOENT || errno == ENOTDIR ? 0 : err_sys(err, errno, "cannot reach %s", path);
}

static void list_directory(const char *path, bool folders_only, struct strings *names) {
    DIR *folder = opendir(path);
    if (!folder)
        return;
    size_t seen = 0;
    for (const struct dirent *entry; seen++ < MOST_NAMES && (entry = readdir(folder));)
        if (!text_equal(entry->d_name, ".") && !text_equal(entry->d_name, "..") &&
            !(folders_only && entry->d_type == DT_REG))
            strings_adopt(names, xasprintf("%s/", entry->d_name));
    closedir(folder);
}

bool lookup_is_empty(const char *path) {
    struct strings names = {0};
    list_directory(path, false, &names);
    bool empty = names.count == 0;
    strings_free(&names);
    return empty;
}

static char *in_lower_case(const char *text) {
    char *lower = xstrdup(text);
    for (char *c = lower; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    return lower;
}

size_t lookup_distance(const char *a, const char *b) {
    char *left = in_lower_case(a), *right = in_lower_case(b);
    size_t distance = edit_distance(left, right);
    free(left);
    free(right);
    return distance;
}

struct name_list {
    struct strings *names;
    size_t skip, most;
};

static int collect_names(void *context, struct listing *page, struct err *err) {
    struct name_list *list = context;
    for (size_t i = 0; i < page->count; i++)
        strings_add(list->names, page->objects[i].key + list->skip);
    for (size_t i = 0; i < page->folders.count; i++)
        strings_add(list->names, page->folders.items[i] + list->skip);
    return list->names->count < list->most ? 0 : err_set(err, ERR_CANCELLED, "enough names");
}

void lookup_names(struct store *store, const char *prefix, size_t most, struct strings *names) {
    struct name_list list = {names, strlen(prefix), most};
    struct err ignored;
    store_list(store, STORE_WAITED, prefix, true, NULL, collect_names, &list, &ignored);
}

/* Extends the folder's address by its subfolder that is most like `name`. False if it has none. */
static bool step_down(struct store *store, struct buf *folder, const char *name) {
    const char *path = uri_local_path(buf_text(folder)), *key = stores_key(store, buf_text(folder));
    struct strings names = {0};
    if (path)
        list_directory(path, true, &names);
    else if (key)
        lookup_names(store, key, MOST_NAMES, &names);
    const char *best = strings_contain(&names, name) ? name : NULL;
    for (size_t i = 0; i < names.count; i++)
        if (text_ends_with(names.items[i], "/") &&
            (!best || lookup_distance(names.items[i], name) < lookup_distance(best, name)))
            best = names.items[i];
    bool any = best != NULL;
    if (any)
        buf_add_text(folder, best);
    strings_free(&names);
    return any;
}

char *lookup_nearest(struct store *store, const char *address, size_t fixed) {
    struct buf near = {0};
    buf_add(&near, address, fixed);
    bool close = true;
    for (const char *rest = address + fixed; close && *rest; rest += strspn(rest, "/")) {
        size_t length = strcspn(rest, "/") + 1, start = near.length;
        char *name = xstrndup(rest, length);
        close = step_down(store, &near, name) &&
                lookup_distance(buf_text(&near) + start, name) <= MAX(2, length / 2);
        free(name);
        rest += length;
    }
    if (close)
        return buf_take(&near);
    buf_free(&near);
    return NULL;
}

static int is_table(struct store *store, const char *prefix, struct work *work, struct err *err) {
    struct folder_probe probe = {0};
    int rc = markers_probe(store, prefix, PROBE_FORMATS, work, &probe, err);
    return rc < 0 ? -1 : probe.formats != 0;
}

static int holds_no_table(struct store *store, const char *prefix, struct work *work,
                          struct err *err) {
    struct known_tables tables = {0};
    int none = markers_walk(store, prefix, work, &tables, err) < 0 ? -1 : tables.count == 0;
    known_tables_free(&tables);
    return none;
}

int lookup_table_around(struct store *store, const char *top, const char *prefix, char **root,
                        struct err *err) {
    struct work work;
    work_init(&work, NULL, STORE_WAITED);
    char *folder = xstrdup(prefix);
    int found = is_table(store, prefix, &work, err);
    bool is_root = found > 0;
    while (found == 0 && strlen(folder) > strlen(top)) {
        folder[key_folder_length(folder)] = '\0';
        found = is_table(store, folder, &work, err);
    }
    if (found > 0)
        found = is_root ? 0 : holds_no_table(store, prefix, &work, err);
    *root = found > 0 ? xstrdup(folder) : NULL;
    free(folder);
    work_destroy(&work);
    return found;
}
