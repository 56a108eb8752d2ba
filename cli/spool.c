#include "cli/spool.h"

#include "base/mem.h"

#include <sqlite3.h>
#include <stdlib.h>

struct spool {
    sqlite3 *db;
    sqlite3_stmt *insert;
    int status; /* the first failure */
};

static int fail(int status, struct err *err) {
    return err_set(err, ERR_IO, "cannot keep the list of files in the temporary folder: %s",
                   sqlite3_errstr(status));
}

int spool_open(struct spool **out, struct err *err) {
    struct spool *spool = xcalloc(1, sizeof *spool);
    int status = sqlite3_open("", &spool->db);
    if (status == SQLITE_OK)
        status = sqlite3_exec(
            spool->db,
            "PRAGMA journal_mode = OFF;"
            "CREATE TABLE files (key TEXT PRIMARY KEY, size, etag, mtime) WITHOUT ROWID;"
            "BEGIN",
            NULL, NULL, NULL);
    if (status == SQLITE_OK)
        status = sqlite3_prepare_v2(spool->db, "INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?)",
                                    -1, &spool->insert, NULL);
    if (status != SQLITE_OK) {
        spool_close(spool);
        return fail(status, err);
    }
    *out = spool;
    return 0;
}

void spool_add(void *context, const struct object *object) {
    struct spool *spool = context;
    if (spool->status != SQLITE_OK)
        return;
    sqlite3_bind_text(spool->insert, 1, object->key, -1, SQLITE_STATIC);
    sqlite3_bind_int64(spool->insert, 2, (sqlite3_int64)object->size);
    sqlite3_bind_text(spool->insert, 3, object->etag, -1, SQLITE_STATIC);
    sqlite3_bind_int64(spool->insert, 4, object->mtime_ms);
    sqlite3_step(spool->insert);
    spool->status = sqlite3_reset(spool->insert);
}

int spool_replay(struct spool *spool, gc_file_fn each, void *context, struct err *err) {
    sqlite3_stmt *select = NULL;
    int status = spool->status;
    if (status == SQLITE_OK)
        status =
            sqlite3_prepare_v2(spool->db, "SELECT * FROM files ORDER BY key", -1, &select, NULL);
    while (select && (status = sqlite3_step(select)) == SQLITE_ROW)
        each(context, &(struct object){.key = (char *)sqlite3_column_text(select, 0),
                                       .size = (uint64_t)sqlite3_column_int64(select, 1),
                                       .etag = (char *)sqlite3_column_text(select, 2),
                                       .mtime_ms = sqlite3_column_int64(select, 3)});
    sqlite3_finalize(select);
    return status == SQLITE_DONE ? 0 : fail(status, err);
}

void spool_close(struct spool *spool) {
    if (!spool)
        return;
    sqlite3_finalize(spool->insert);
    sqlite3_close(spool->db);
    free(spool);
}
