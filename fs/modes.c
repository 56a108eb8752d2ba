#include "fs/modes.h"

#include "base/mem.h"

#include <errno.h>
#include <sqlite3.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { FORMAT_VERSION = 1, BUSY_TIMEOUT_MS = 10000 };

static const char SCHEMA[] = "PRAGMA journal_mode = WAL; BEGIN IMMEDIATE;"
                             "CREATE TABLE IF NOT EXISTS modes (store TEXT, key TEXT, uid INTEGER,"
                             " gid INTEGER, mode INTEGER, PRIMARY KEY (store, key)) WITHOUT ROWID;"
                             "PRAGMA user_version = 1; COMMIT";

/* ?1 is the store and ?2 a key. No UTF-8 text holds the byte ff. */
#define UNDER_KEY "store = ?1 AND key >= ?2 AND key < ?2 || x'ff'"

enum statement { GET, SET, DROP, COPY_UNDER, DROP_UNDER, STATEMENT_COUNT };

static const char *const SQL[STATEMENT_COUNT] = {
    [GET] = "SELECT uid, gid, mode FROM modes WHERE store = ?1 AND key = ?2",
    [SET] = "REPLACE INTO modes VALUES (?1, ?2, ?3, ?4, ?5)",
    [DROP] = "DELETE FROM modes WHERE store = ?1 AND key = ?2",
    [COPY_UNDER] = ("REPLACE INTO modes SELECT store, ?3 || substr(key, length(?2) + 1), uid, gid,"
                    " mode FROM modes WHERE " UNDER_KEY),
    [DROP_UNDER] = ("DELETE FROM modes WHERE " UNDER_KEY),
};

struct modes {
    char *path;
    const char *identity;
    sqlite3 *db; /* NULL while there is no file */
    sqlite3_stmt *statements[STATEMENT_COUNT];
};

static int failed(const struct modes *modes, struct err *err) {
    return err_set(err, ERR_IO, "cannot use the modes and owners in %s: %s", modes->path,
                   sqlite3_errmsg(modes->db));
}

static void disconnect(struct modes *modes) {
    for (size_t i = 0; i < STATEMENT_COUNT; i++) {
        sqlite3_finalize(modes->statements[i]);
        modes->statements[i] = NULL;
    }
    sqlite3_close(modes->db);
    modes->db = NULL;
}

static int read_version(void *version, int count, char **values, char **names) {
    (void)count;
    (void)names;
    *(long *)version = strtol(values[0], NULL, 10);
    return 0;
}

static int prepare(struct modes *modes, struct err *err) {
    long version = 0;
    if (sqlite3_open(modes->path, &modes->db) || sqlite3_busy_timeout(modes->db, BUSY_TIMEOUT_MS) ||
        sqlite3_exec(modes->db, "PRAGMA synchronous = NORMAL; PRAGMA user_version", read_version,
                     &version, NULL))
        return failed(modes, err);
    if (version > FORMAT_VERSION)
        return err_set(err, ERR_UNSUPPORTED, "%s is from a newer release of Tarn", modes->path);
    if (version == 0 && sqlite3_exec(modes->db, SCHEMA, NULL, NULL, NULL))
        return failed(modes, err);
    for (size_t i = 0; i < STATEMENT_COUNT; i++)
        if (sqlite3_prepare_v2(modes->db, SQL[i], -1, &modes->statements[i], NULL))
            return failed(modes, err);
    return 0;
}

static int connect_to_file(struct modes *modes, struct err *err) {
    int rc = prepare(modes, err);
    if (rc < 0)
        disconnect(modes);
    return rc;
}

int modes_open(struct modes **out, const char *state_dir, const struct store *store,
               struct err *err) {
    struct modes *modes = xcalloc(1, sizeof *modes);
    modes->path = xasprintf("%s/modes.db", state_dir);
    modes->identity = store->identity;
    if ((access(modes->path, F_OK) == 0 || errno != ENOENT) && connect_to_file(modes, err) < 0) {
        modes_close(modes);
        return -1;
    }
    *out = modes;
    return 0;
}

void modes_close(struct modes *modes) {
    if (!modes)
        return;
    disconnect(modes);
    free(modes->path);
    free(modes);
}

static sqlite3_stmt *begin(struct modes *modes, enum statement which, const char *key) {
    sqlite3_stmt *statement = modes->statements[which];
    sqlite3_bind_text(statement, 1, modes->identity, -1, SQLITE_STATIC);
    sqlite3_bind_text(statement, 2, key, -1, SQLITE_STATIC);
    return statement;
}

static int run(struct modes *modes, sqlite3_stmt *statement, struct err *err) {
    int rc = sqlite3_step(statement) == SQLITE_DONE ? 0 : failed(modes, err);
    sqlite3_reset(statement);
    return rc;
}

int modes_get(struct modes *modes, const char *key, struct permissions *out, struct err *err) {
    if (!modes->db)
        return 0;
    sqlite3_stmt *get = begin(modes, GET, key);
    int step = sqlite3_step(get);
    if (step == SQLITE_ROW)
        *out = (struct permissions){(uid_t)sqlite3_column_int64(get, 0),
                                    (gid_t)sqlite3_column_int64(get, 1),
                                    (mode_t)sqlite3_column_int(get, 2) & 07777};
    int rc = step == SQLITE_ROW || step == SQLITE_DONE ? step == SQLITE_ROW : failed(modes, err);
    sqlite3_reset(get);
    return rc;
}

int modes_set(struct modes *modes, const char *key, const struct permissions *permissions,
              struct err *err) {
    if (!permissions)
        return modes->db ? run(modes, begin(modes, DROP, key), err) : 0;
    if (!modes->db && connect_to_file(modes, err) < 0)
        return -1;
    sqlite3_stmt *set = begin(modes, SET, key);
    sqlite3_bind_int64(set, 3, permissions->uid);
    sqlite3_bind_int64(set, 4, permissions->gid);
    sqlite3_bind_int64(set, 5, permissions->mode);
    return run(modes, set, err);
}

int modes_copy_under(struct modes *modes, const char *from, const char *to, struct err *err) {
    if (!modes->db)
        return 0;
    sqlite3_stmt *copy = begin(modes, COPY_UNDER, from);
    sqlite3_bind_text(copy, 3, to, -1, SQLITE_STATIC);
    return run(modes, copy, err);
}

int modes_drop_under(struct modes *modes, const char *prefix, struct err *err) {
    return modes->db ? run(modes, begin(modes, DROP_UNDER, prefix), err) : 0;
}
