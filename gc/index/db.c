#include "gc/index/db.h"

#include "base/mem.h"
#include "table/address.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

/* A writer holds the lock for some tens of milliseconds, so a minute means that one is stuck. */
enum { BUSY_TRIES = 60000 };

struct db {
    sqlite3 *handle;
    char *name;
    struct prepared {
        const char *sql;
        sqlite3_stmt *statement;
    } * prepared;
    size_t prepared_count;
    struct err err;
};

static enum err_code code_of(int result) {
    switch (result) {
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
    case SQLITE_ERROR: /* our statements are right, so the schema is not */
    case SQLITE_CONSTRAINT:
    case SQLITE_MISMATCH:
    case SQLITE_PROTOCOL:
    case SQLITE_READONLY: /* a byte of the header can say so */
        return ERR_CORRUPT;
    case SQLITE_FULL:
        return ERR_NO_SPACE;
    case SQLITE_BUSY:
        return ERR_BUSY;
    default:
        return ERR_IO;
    }
}

static void note(struct db *db, int result) {
    if (result != SQLITE_OK && result != SQLITE_ROW && result != SQLITE_DONE && !db_failed(db))
        err_set(&db->err, code_of(result), "%s: %s", db->name, sqlite3_errmsg(db->handle));
}

/* SQLite's own handler backs off to 100 ms, and would miss the gaps that a long writer leaves. */
static int on_busy(void *context, int tries) {
    (void)context;
    sqlite3_sleep(1);
    return tries < BUSY_TRIES;
}

/* Counting allocations would put all connections behind one mutex. */
static void configure(void) {
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
}

static struct db *open_with(const char *path, int flags) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, configure);
    struct db *db = xcalloc(1, sizeof *db);
    db->name = xstrdup(*path ? path : "a temporary file (set TMPDIR to move it)");
    note(db, sqlite3_open_v2(path, &db->handle, flags | SQLITE_OPEN_NOMUTEX, NULL));
    if (!db_failed(db))
        sqlite3_busy_handler(db->handle, on_busy, NULL);
    return db;
}

struct db *db_open(const char *path) {
    return open_with(path, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE);
}

struct db *db_open_to_read(const char *path) {
    return open_with(path, SQLITE_OPEN_READONLY);
}

struct db *db_open_scratch(const char *schema) {
    struct db *db = db_open("");
    db_script(db, "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA secure_delete = OFF;"
                  "PRAGMA cache_size = -4096; BEGIN");
    db_script(db, schema);
    return db;
}

void db_close(struct db *db, bool abandon) {
    if (!db)
        return;
    for (size_t i = 0; i < db->prepared_count; i++)
        sqlite3_finalize(db->prepared[i].statement);
    if (abandon && db->handle)
        sqlite3_db_config(db->handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    sqlite3_close(db->handle);
    free(db->prepared);
    free(db->name);
    free(db);
}

bool db_failed(const struct db *db) {
    return db->err.code != ERR_NONE;
}

int db_check(const struct db *db, struct err *err) {
    if (!db_failed(db))
        return 0;
    *err = db->err;
    return -1;
}

bool db_damaged(const struct db *db) {
    return db->err.code == ERR_CORRUPT;
}

void db_set_damaged(struct db *db, const char *why) {
    if (!db_failed(db))
        err_set(&db->err, ERR_CORRUPT, "%s: %s", db->name, why);
}

static sqlite3_stmt *prepare(struct db *db, const char *sql) {
    for (size_t i = 0; i < db->prepared_count; i++)
        if (db->prepared[i].sql == sql) {
            sqlite3_reset(db->prepared[i].statement);
            return db->prepared[i].statement;
        }
    sqlite3_stmt *statement = NULL;
    note(db, sqlite3_prepare_v2(db->handle, sql, -1, &statement, NULL));
    if (statement)
        *ARRAY_ADD(db->prepared, db->prepared_count) = (struct prepared){sql, statement};
    return statement;
}

static sqlite3_stmt *start(struct db *db, const char *sql, const char *types, va_list arguments) {
    sqlite3_stmt *query = db_failed(db) ? NULL : prepare(db, sql);
    for (int i = 0; query && types[i]; i++) {
        if (types[i] == 'i') {
            note(db, sqlite3_bind_int64(query, i + 1, va_arg(arguments, int64_t)));
        } else if (types[i] == 't') {
            const char *text = va_arg(arguments, const char *);
            note(db, sqlite3_bind_text(query, i + 1, text, -1, SQLITE_STATIC));
        } else {
            const void *bytes = va_arg(arguments, const void *);
            size_t length = va_arg(arguments, size_t);
            note(db, sqlite3_bind_blob64(query, i + 1, bytes ? bytes : "", length, SQLITE_STATIC));
        }
    }
    return query;
}

sqlite3_stmt *db_query(struct db *db, const char *sql, const char *types, ...) {
    va_list arguments;
    va_start(arguments, types);
    sqlite3_stmt *query = start(db, sql, types, arguments);
    va_end(arguments);
    return query;
}

bool db_next(struct db *db, sqlite3_stmt *query) {
    int result = db_failed(db) ? SQLITE_DONE : sqlite3_step(query);
    if (result == SQLITE_ROW)
        return true;
    note(db, result);
    db_end(query);
    return false;
}

void db_end(sqlite3_stmt *query) {
    sqlite3_reset(query);
}

void db_run(struct db *db, const char *sql, const char *types, ...) {
    va_list arguments;
    va_start(arguments, types);
    sqlite3_stmt *query = start(db, sql, types, arguments);
    va_end(arguments);
    if (db_next(db, query))
        db_end(query);
}

int64_t db_number(struct db *db, const char *sql, const char *types, ...) {
    va_list arguments;
    va_start(arguments, types);
    sqlite3_stmt *query = start(db, sql, types, arguments);
    va_end(arguments);
    int64_t number = db_next(db, query) ? sqlite3_column_int64(query, 0) : 0;
    db_end(query);
    return number;
}

void db_script(struct db *db, const char *sql) {
    if (!db_failed(db))
        note(db, sqlite3_exec(db->handle, sql, NULL, NULL, NULL));
}

const char *db_text_or_null(sqlite3_stmt *query, int column) {
    return (const char *)sqlite3_column_text(query, column);
}

const char *db_text(sqlite3_stmt *query, int column) {
    const char *text = db_text_or_null(query, column);
    return text ? text : "";
}

void db_bytes(sqlite3_stmt *query, int column, struct buf *out) {
    const void *bytes = sqlite3_column_blob(query, column);
    buf_truncate(out, 0);
    if (bytes)
        buf_add(out, bytes, (size_t)sqlite3_column_bytes(query, column));
}

char *db_prefix_end(const char *prefix) {
    if (!*prefix)
        return xstrdup(ADDRESS_MARK);
    char *end = xstrdup(prefix);
    end[strlen(end) - 1]++;
    return end;
}
