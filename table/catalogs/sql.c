#include "table/catalogs/sql.h"

#include "base/mem.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

/* Only newer schemas have the column iceberg_type, so all columns are asked for. */
#define ALL_ROWS "SELECT * FROM iceberg_tables"
#define ONE_ROW " WHERE catalog_name = $1 AND table_namespace = $2 AND table_name = $3"

static struct sql_catalog *sql_of(struct catalog *catalog) {
    return CONTAINER_OF(catalog, struct sql_catalog, base);
}

static const char *column(const json_t *row, const char *name) {
    return json_string_value(json_object_get(row, name));
}

static bool is_table(const json_t *row) {
    const char *type = column(row, "iceberg_type");
    return (!type || text_equal(type, "TABLE")) && column(row, "metadata_location");
}

struct selection {
    struct sql_catalog *catalog;
    struct sql_query *query;
};

static int try_select(void *context, bool *silent, struct err *err) {
    struct selection *selection = context;
    json_array_clear(selection->query->rows);
    selection->query->silent = false;
    int rc = selection->catalog->run(selection->catalog, selection->query, err);
    *silent = selection->query->silent;
    return rc;
}

static int select_rows(struct catalog *catalog, struct sql_query *query, struct err *err) {
    query->rows = json_array();
    return catalog_persist(catalog, try_select, &(struct selection){sql_of(catalog), query}, err);
}

static int add_table(struct catalog *catalog, const json_t *row, struct catalog_tables *out,
                     struct err *err) {
    const char *owner = column(row, "catalog_name"), *space = column(row, "table_namespace");
    const char *name = column(row, "table_name");
    if (!owner || !space || !name)
        return err_set(err, ERR_IO, "a row of iceberg_tables has no name");
    struct catalog_table *table = ARRAY_ADD(out->items, out->count);
    *table = (struct catalog_table){.catalog = catalog,
                                    .owner = xstrdup(owner),
                                    .name = xstrdup(name),
                                    .metadata_location = xstrdup(column(row, "metadata_location"))};
    if (*space) /* its parts are joined already */
        strings_add(&table->space, space);
    return 0;
}

static int list(struct catalog *catalog, struct catalog_tables *out, struct err *err) {
    struct sql_query query = {.statement = ALL_ROWS};
    int rc = select_rows(catalog, &query, err);
    for (size_t i = 0; rc == 0 && i < json_array_size(query.rows); i++)
        if (is_table(json_array_get(query.rows, i)))
            rc = add_table(catalog, json_array_get(query.rows, i), out, err);
    json_decref(query.rows);
    return rc;
}

static const char *space_of(const struct catalog_table *table) {
    return table->space.count > 0 ? table->space.items[0] : "";
}

static int load(const struct catalog_table *table, struct catalog_state *out, struct err *err) {
    const char *key[] = {table->owner, space_of(table), table->name};
    struct sql_query query = {
        .statement = ALL_ROWS ONE_ROW, .parameters = key, .parameter_count = COUNT_OF(key)};
    int rc = select_rows(table->catalog, &query, err);
    const json_t *row = json_array_get(query.rows, 0);
    if (rc == 0 && json_array_size(query.rows) > 1)
        rc = err_set(err, ERR_IO, "it has several rows");
    else if (rc == 0 && !is_table(row))
        rc = err_set(err, ERR_NOT_FOUND, "there is no such table");
    else if (rc == 0)
        out->metadata_location = xstrdup(column(row, "metadata_location"));
    json_decref(query.rows);
    return rc;
}

static enum commit_outcome commit(const struct catalog_table *table,
                                  const struct catalog_commit *change, struct catalog_state *out,
                                  struct err *err) {
    (void)out;
    struct sql_catalog *catalog = sql_of(table->catalog);
    const char *values[] = {table->owner, space_of(table), table->name,
                            change->base->metadata_location, change->metadata_location};
    struct sql_query query = {.statement = "UPDATE iceberg_tables SET metadata_location = $5, "
                                           "previous_metadata_location = metadata_location" ONE_ROW
                                           " AND metadata_location = $4",
                              .parameters = values,
                              .parameter_count = COUNT_OF(values)};
    if (catalog->run(catalog, &query, err) < 0)
        return query.silent              ? COMMIT_UNKNOWN
               : err_may_pass(err->code) ? COMMIT_LOST
                                         : COMMIT_REFUSED;
    if (query.changed > 0)
        return COMMIT_WON;
    err_set(err, ERR_STALE, "another commit came first");
    return COMMIT_LOST;
}

static void close_catalog(struct catalog *catalog) {
    sql_of(catalog)->close(sql_of(catalog));
}

const struct catalog_client sql_client = {
    .list = list, .load = load, .commit = commit, .close = close_catalog};
