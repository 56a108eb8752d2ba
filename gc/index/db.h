/* gc/index/db.h: a thin layer over one SQLite connection, for one thread at a time.
 * The first failure sticks, and makes every later call do nothing. So a query that ends early looks
 * like one that is complete: call db_check() before acting on what was read. */
#pragma once

#include "base/buf.h"
#include "base/err.h"

#include <sqlite3.h>
#include <stdint.h>

struct db;

/* Never NULL, but it may have failed. */
struct db *db_open(const char *path);
/* The same for a file that is only read, and is not made if it is missing. */
struct db *db_open_to_read(const char *path);
/* A private database that spills to an unnamed temporary file, and is gone when it is closed. */
struct db *db_open_scratch(const char *schema);
/* With `abandon` it leaves the files alone, since their names may be another database's by now. */
void db_close(struct db *db, bool abandon);

int db_check(const struct db *db, struct err *err);
bool db_failed(const struct db *db);
/* Whether the failure shows that the file is damaged. */
bool db_damaged(const struct db *db);
void db_set_damaged(struct db *db, const char *why);

/* Starts `sql`, a string that lives as long as the connection, and ends any earlier run of it.
 * `types` has a letter for each argument: i for int64_t, t for a string or NULL, and b for a
 * pointer and a size_t. Their bytes must stay as they are while rows are read. */
sqlite3_stmt *db_query(struct db *db, const char *sql, const char *types, ...);
bool db_next(struct db *db, sqlite3_stmt *query);
/* Ends a query whose rows were not all read, which would otherwise hold its snapshot. */
void db_end(sqlite3_stmt *query);
/* As db_query(), for a statement that gives no rows. */
void db_run(struct db *db, const char *sql, const char *types, ...);
/* The first column of the first row, or 0. */
int64_t db_number(struct db *db, const char *sql, const char *types, ...);
void db_script(struct db *db, const char *sql);

/* "" for NULL. It lives until the next row. */
const char *db_text(sqlite3_stmt *query, int column);
const char *db_text_or_null(sqlite3_stmt *query, int column);
/* Replaces the content of `out`. */
void db_bytes(sqlite3_stmt *query, int column, struct buf *out);

/* The least text above every key that starts with `prefix`. The caller frees it. */
char *db_prefix_end(const char *prefix);
