/* table/catalogs/sqlite.c: the SQL catalog in a SQLite file. Each query opens the file anew, so one
 * that was replaced is noticed, and one that is missing is never made. */
#include "base/mem.h"
#include "table/catalogs/sql.h"

#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct sqlite_catalog {
    struct sql_catalog sql;
    char *path;
    int64_t patience_ms;
};

static void add_row(sqlite3_stmt *statement, json_t *rows) {
    json_t *row = json_object();
    for (int i = 0; i < sqlite3_column_count(statement); i++) {
        const char *text = (const char *)sqlite3_column_text(statement, i);
        if (text)
            json_object_set_new(row, sqlite3_column_name(statement, i), json_string_nocheck(text));
    }
    json_array_append_new(rows, row);
}

static int execute(sqlite3 *db, sqlite3_stmt *statement, struct sql_query *query) {
    int status = SQLITE_OK;
    for (int i = 0; status == SQLITE_OK && i < query->parameter_count; i++) {
        char name[16];
        snprintf(name, sizeof name, "$%d", i + 1);
        status = sqlite3_bind_text(statement, sqlite3_bind_parameter_index(statement, name),
                                   query->parameters[i], -1, SQLITE_STATIC);
    }
    if (status != SQLITE_OK)
        return status;
    while ((status = sqlite3_step(statement)) == SQLITE_ROW)
        add_row(statement, query->rows);
    query->changed = sqlite3_changes(db);
    return status;
}

static int explain(sqlite3 *db, int status, struct sql_query *query, struct err *err) {
    if (status == SQLITE_CANTOPEN && sqlite3_system_errno(db) != 0) {
        err_sys(err, sqlite3_system_errno(db), "cannot open its file");
        err->code = ERR_IO;
        return -1;
    }
    query->silent = status == SQLITE_IOERR;
    return err_set(err, status == SQLITE_BUSY || status == SQLITE_LOCKED ? ERR_TRANSIENT : ERR_IO,
                   "%s", sqlite3_errmsg(db));
}

static int run(struct sql_catalog *sql, struct sql_query *query, struct err *err) {
    const struct sqlite_catalog *catalog = CONTAINER_OF(sql, struct sqlite_catalog, sql);
    sqlite3 *db = NULL;
    sqlite3_stmt *statement = NULL;
    int status = sqlite3_open_v2(catalog->path, &db, SQLITE_OPEN_READWRITE, NULL);
    if (status == SQLITE_OK) {
        sqlite3_busy_timeout(db, (int)catalog->patience_ms);
        status = sqlite3_prepare_v2(db, query->statement, -1, &statement, NULL);
    }
    if (status == SQLITE_OK)
        status = execute(db, statement, query);
    int rc = status == SQLITE_DONE ? 0 : explain(db, status, query, err);
    sqlite3_finalize(statement);
    sqlite3_close(db);
    return rc;
}

static void close_catalog(struct sql_catalog *sql) {
    struct sqlite_catalog *catalog = CONTAINER_OF(sql, struct sqlite_catalog, sql);
    free(catalog->path);
    free(catalog);
}

void sqlite_open(struct catalog **out, const struct catalog_setup *setup) {
    struct sqlite_catalog *catalog = xmalloc(sizeof *catalog);
    *catalog = (struct sqlite_catalog){
        .sql = {.base.client = &sql_client, .run = run, .close = close_catalog},
        .path = xstrdup(setup->uri->target),
        .patience_ms = setup->patience_ms};
    *out = &catalog->sql.base;
}
