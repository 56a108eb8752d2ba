#include "table/catalogs/catalog.h"

#include "base/mem.h"
#include "base/text.h"
#include "table/catalogs/client.h"

#include <stdlib.h>

void catalog_close(struct catalog *catalog) {
    if (!catalog)
        return;
    free(catalog->label);
    lock_destroy(&catalog->lock);
    catalog->client->close(catalog);
}

const char *catalog_label(const struct catalog *catalog) {
    return catalog->label;
}

int catalog_list(struct catalog *catalog, struct catalog_tables *out, struct err *err) {
    if (catalog->client->list(catalog, out, err) == 0)
        return 0;
    if (err->code == ERR_NOT_FOUND)
        err->code = ERR_IO;
    return err_prefix(err, "cannot list the catalog %s", catalog->label);
}

static int explain(const char *action, const struct catalog_table *table, struct err *err) {
    char *name = catalog_table_name(table);
    err_prefix(err, "cannot %s %s in the catalog %s", action, name, table->catalog->label);
    free(name);
    return -1;
}

int catalog_load(const struct catalog_table *table, struct catalog_state *out, struct err *err) {
    catalog_state_free(out);
    int rc = table->catalog->client->load(table, out, err);
    if (rc == 0 && (!out->metadata_location || !*out->metadata_location))
        rc = err_set(err, ERR_UNSUPPORTED, "it names no metadata file");
    if (rc == 0)
        return 0;
    catalog_state_free(out);
    return explain("look up", table, err);
}

bool catalog_takes_updates(const struct catalog *catalog) {
    return catalog->client->takes_updates;
}

enum commit_outcome catalog_commit(const struct catalog_table *table,
                                   const struct catalog_commit *commit, struct catalog_state *out,
                                   struct err *err) {
    const struct catalog_client *client = table->catalog->client;
    struct catalog_state after = {0};
    enum commit_outcome outcome = client->commit(table, commit, &after, err);
    if (outcome != COMMIT_WON) {
        catalog_state_free(&after);
        explain("commit to", table, err);
        return outcome;
    }
    if (!client->takes_updates)
        after.metadata_location = xstrdup(commit->metadata_location);
    catalog_state_free(out);
    *out = after;
    return COMMIT_WON;
}

const char CATALOG_BRANCHES[] =
    "the catalog is Nessie, whose other branches may need files that this one does not show";

bool catalog_has_branches(json_t *properties) {
    for (void *at = json_object_iter(properties); at; at = json_object_iter_next(properties, at))
        if (text_starts_with(json_object_iter_key(at), "nessie."))
            return true;
    return false;
}

char *catalog_table_name(const struct catalog_table *table) {
    struct buf name = {0};
    for (size_t i = 0; i < table->space.count; i++)
        buf_printf(&name, "%s.", table->space.items[i]);
    buf_add_text(&name, table->name);
    return buf_take(&name);
}

struct catalog_table catalog_table_copy(const struct catalog_table *table) {
    struct catalog_table copy = {.catalog = table->catalog,
                                 .owner = xstrdup(table->owner),
                                 .name = xstrdup(table->name),
                                 .metadata_location = xstrdup(table->metadata_location)};
    for (size_t i = 0; i < table->space.count; i++)
        strings_add(&copy.space, table->space.items[i]);
    return copy;
}

void catalog_tables_add(struct catalog_tables *tables, const struct catalog_table *table) {
    *ARRAY_ADD(tables->items, tables->count) = catalog_table_copy(table);
}

void catalog_table_free(struct catalog_table *table) {
    free(table->owner);
    strings_free(&table->space);
    free(table->name);
    free(table->metadata_location);
}

void catalog_tables_free(struct catalog_tables *tables) {
    for (size_t i = 0; i < tables->count; i++)
        catalog_table_free(&tables->items[i]);
    free(tables->items);
    *tables = (struct catalog_tables){0};
}

void catalog_state_free(struct catalog_state *state) {
    free(state->metadata_location);
    json_decref(state->metadata);
    json_decref(state->definition);
    *state = (struct catalog_state){0};
}
