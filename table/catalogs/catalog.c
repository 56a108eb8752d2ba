#include "table/catalogs/catalog.h"

#include "base/mem.h"
#include "base/text.h"
#include "table/catalogs/client.h"

#include <stdlib.h>
#include <sys/param.h>

#define LONGEST_PATIENCE_MS (30 * SECOND_MS)

static int open_client(struct catalog **out, const struct catalog_setup *setup, struct err *err) {
    switch (setup->uri->kind) {
    case CATALOG_REST:
        return rest_open(out, setup, err);
    case CATALOG_GLUE:
        return glue_open(out, setup, err);
    case CATALOG_SQLITE:
        sqlite_open(out, setup);
        return 0;
    default:
        postgres_open(out, setup);
        return 0;
    }
}

int catalog_open(struct catalog **out, const char *uri, const struct source_options *aws,
                 struct clock *clock, struct err *err) {
    struct catalog_uri parsed;
    *out = NULL;
    if (catalog_uri_parse(&parsed, uri, err) < 0)
        return -1;
    int64_t patience_ms = aws->io_timeout_ms > 0 ? aws->io_timeout_ms : LONGEST_PATIENCE_MS;
    struct catalog_setup setup = {&parsed, aws, clock, MIN(patience_ms, LONGEST_PATIENCE_MS)};
    struct catalog *catalog;
    int rc = open_client(&catalog, &setup, err);
    catalog->label = xstrdup(parsed.label);
    catalog->clock = clock;
    lock_init(&catalog->lock, LOCK_CATALOG);
    catalog_uri_free(&parsed);
    if (rc < 0) {
        err_prefix(err, "%s", catalog->label);
        catalog_close(catalog);
        return -1;
    }
    *out = catalog;
    return 0;
}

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
