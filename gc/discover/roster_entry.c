#include "gc/discover/roster_entry.h"

#include "base/mem.h"
#include "base/text.h"
#include "gc/discover/stores.h"
#include "table/catalogs/whereabouts.h"

#include <stdlib.h>
#include <string.h>

struct placing {
    struct gc *gc;
    struct address_book book; /* a shallow copy, since a look-up marks it */
};

static char *file_address(struct placing *placing, const char *uri) {
    struct buf name = {0};
    struct err unused; /* the URI is not empty, and is not decoded */
    (void)address_resolve(&placing->book, uri, RESOLVE_NORMALISE, &name, &unused);
    char *address =
        table_address_of(&(struct table_place){.source = placing->gc->source}, buf_text(&name));
    buf_free(&name);
    return address;
}

static char *folder_address(struct placing *placing, const char *uri) {
    char *probe = xasprintf("%s%sx", uri, text_ends_with(uri, "/") ? "" : "/");
    char *address = file_address(placing, probe);
    address[key_folder_length(address)] = '\0';
    free(probe);
    return address;
}

/* The table's own word counts, unless the pointer shows that it was moved or copied. */
static char *choose_root(struct placing *placing, const char *folder,
                         const struct whereabouts *where) {
    size_t above;
    char *probe = xasprintf("%sx", folder);
    bool is_usual = key_directly_in(probe, catalog_format()->markers[0], &above);
    free(probe);
    char *named = where->metadata_folder ? folder_address(placing, where->metadata_folder) : NULL;
    bool believed = where->location && (!is_usual || text_equal(named, folder));
    free(named);
    return believed ? folder_address(placing, where->location)
                    : xstrndup(folder, is_usual ? above : strlen(folder));
}

/* One inside the root counts too, since it may lie in a table that is nested there. */
static void add_folder(struct roster_entry *entry, char *folder) {
    if (!strings_contain(&entry->folders, folder))
        strings_add(&entry->folders, folder);
    free(folder);
}

static void adopt(struct roster_entry *entry, struct placing *placing, const char *file,
                  const struct whereabouts *where) {
    entry->metadata_folder = xstrndup(file, key_folder_length(file));
    entry->root = choose_root(placing, entry->metadata_folder, where);
    entry->uuid = xstrdup(where->uuid);
    entry->has_branches = where->has_branches;
    entry->is_hidden =
        where->location &&
        !text_equal(text_after(entry->metadata_folder, entry->root), catalog_format()->markers[0]);
    add_folder(entry, xstrdup(entry->metadata_folder));
    if (where->metadata_folder)
        add_folder(entry, folder_address(placing, where->metadata_folder));
    for (size_t i = 0; i < where->data_folders.count; i++)
        add_folder(entry, folder_address(placing, where->data_folders.items[i]));
}

/* A file in another bucket, or one that cannot be read, leaves only its own path to go by. The
 * table's reader then meets the same fault. */
static int look_into(struct gc *gc, const char *file, enum store_priority priority,
                     struct whereabouts *out, struct err *err) {
    const struct source *source;
    const char *key;
    if (stores_find(gc->stores, NULL, file, &source, &key, err) < 0 ||
        whereabouts_read(source->store, priority, key, out, err) == 0)
        return 0;
    return err_may_pass(err->code) || err->code == ERR_CANCELLED
               ? err_prefix(err, "cannot read %s", file)
               : 0;
}

void roster_entry_place(struct roster_entry *entry, struct gc *gc, const struct address_book *book,
                        enum store_priority priority) {
    struct placing placing = {gc, *book};
    struct catalog_state state = {0};
    struct err err;
    const char *pointer = entry->table.metadata_location;
    int rc = 0;
    if (!pointer || !*pointer) {
        rc = catalog_load(&entry->table, &state, &err);
        pointer = state.metadata_location;
    }
    struct whereabouts where = whereabouts_of(state.metadata);
    char *file = rc == 0 ? file_address(&placing, pointer) : NULL;
    if (rc == 0 && !state.metadata)
        rc = look_into(gc, file, priority, &where, &err);
    if (rc == 0) {
        adopt(entry, &placing, file, &where);
        /* A file that could not be read gets another try at the next listing. */
        entry->has_moved_on = !where.location;
        entry->placed_by = xstrdup(pointer);
    } else {
        entry->fault = xmalloc(sizeof err);
        *entry->fault = err;
    }
    free(file);
    whereabouts_free(&where);
    catalog_state_free(&state);
}

void roster_entry_reuse(struct roster_entry *entry, const struct roster_entry *old) {
    const char *listed = entry->table.metadata_location;
    if (old->has_moved_on || (listed && !text_equal(listed, old->placed_by)))
        return;
    entry->placed_by = xstrdup(old->placed_by);
    entry->root = xstrdup(old->root);
    entry->metadata_folder = xstrdup(old->metadata_folder);
    entry->uuid = xstrdup(old->uuid);
    for (size_t i = 0; i < old->folders.count; i++)
        strings_add(&entry->folders, old->folders.items[i]);
    entry->is_hidden = old->is_hidden;
    entry->has_branches = old->has_branches;
}

void roster_entry_free(struct roster_entry *entry) {
    catalog_table_free(&entry->table);
    free(entry->placed_by);
    free(entry->root);
    free(entry->fault);
    free(entry->metadata_folder);
    free(entry->uuid);
    strings_free(&entry->folders);
    free(entry->twin);
}
