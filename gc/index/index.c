#include "gc/index/index.h"

#include "base/file.h"
#include "base/lock.h"
#include "base/log.h"
#include "base/mem.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

enum { CATALOG_VERSION = 1, MAX_IDLE = 10 };

/* `last` is the largest integer while the current version needs the file. The sums let a reader
 * notice damage that leaves the file well-formed. */
static const char schema[] =
    "BEGIN IMMEDIATE;"
    "CREATE TABLE tables (id INTEGER PRIMARY KEY AUTOINCREMENT, store TEXT, root TEXT, format TEXT,"
    "  version INTEGER, first_version INTEGER, retention_ms INTEGER, ref_count INTEGER,"
    "  ref_sum INTEGER, outside_sum INTEGER, open_data INTEGER,"
    "  provisional INTEGER, lineage INTEGER, addresses INTEGER, story INTEGER, tip TEXT,"
    "  state BLOB, checksum INTEGER, UNIQUE (store, root, format));"
    "CREATE TABLE versions (table_id INTEGER, version INTEGER, time_ms INTEGER,"
    "  replaced_ms INTEGER, operation TEXT, PRIMARY KEY (table_id, version)) WITHOUT ROWID;"
    "CREATE TABLE refs (table_id INTEGER, name TEXT, identity TEXT, first INTEGER, last INTEGER,"
    "  dropped_ms INTEGER, kind INTEGER, size INTEGER, tentative INTEGER, reason TEXT,"
    "  PRIMARY KEY (table_id, name, identity, first)) WITHOUT ROWID;"
    "CREATE TABLE memos (table_id INTEGER, key TEXT, checksum INTEGER, content BLOB,"
    "  UNIQUE (table_id, key));"
    "CREATE TABLE sightings (table_id INTEGER PRIMARY KEY, checksum INTEGER, content BLOB);"
    "PRAGMA user_version = 1;"
    "COMMIT";

struct connection {
    struct db *db;
    ino_t inode; /* of the file that it opened */
    bool busy;
};

struct ref_index {
    char *dir, *path, *lock_path;
    struct lock lock;
    struct connection *connections; /* under `lock` */
    size_t count;
    _Atomic uint64_t damage_count;
};

static int open_lock_file(struct ref_index *index, struct err *err) {
    int fd = open(index->lock_path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0 && errno == ENOENT) {
        if (make_private_folder(index->dir, err) < 0)
            return -1;
        fd = open(index->lock_path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    }
    return fd < 0 ? err_sys(err, errno, "cannot open %s", index->lock_path) : fd;
}

/* Each name has one byte of the lock file. The kernel frees it if the referrer dies. */
int ref_index_lock(struct ref_index *index, const char *name, struct work *work, bool *waited,
                   struct err *err) {
    int fd = open_lock_file(index, err);
    if (fd < 0)
        return -1;
    struct flock range = {
        .l_type = F_WRLCK, .l_start = (off_t)(XXH3_64bits(name, strlen(name)) >> 2), .l_len = 1};
    while (fcntl(fd, F_OFD_SETLK, &range) < 0) {
        int rc = errno == EAGAIN || errno == EACCES || errno == EINTR
                     ? work_wait(work, "waiting for another pass", err)
                     : err_sys(err, errno, "cannot lock %s", index->lock_path);
        if (rc < 0) {
            close(fd);
            return -1;
        }
        if (waited)
            *waited = true;
    }
    return fd;
}

/* Held while the file is opened, made or set aside. */
static int lock_files(struct ref_index *index, struct err *err) {
    struct work work;
    work_init(&work, NULL, STORE_WAITED);
    int fd = ref_index_lock(index, "files", &work, NULL, err);
    work_destroy(&work);
    return fd;
}

/* 0 if there is no file. */
static ino_t current_inode(const struct ref_index *index) {
    struct stat status;
    return stat(index->path, &status) == 0 ? status.st_ino : 0;
}

/* A log left from another file must not be replayed into a new one. */
static int make_empty_file(const struct ref_index *index, struct err *err) {
    static const char *const endings[] = {"-wal", "-shm", "-journal"};
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        char *path = xasprintf("%s%s", index->path, endings[i]);
        unlink(path);
        free(path);
    }
    if (mknod(index->path, S_IFREG | 0600, 0) < 0)
        return err_sys(err, errno, "cannot create %s", index->path);
    return 0;
}

enum { HIGHEST_PLAUSIBLE_VERSION = 255 };

static void set_aside(struct ref_index *index, const struct connection *connection) {
    index->damage_count++;
    if (current_inode(index) != connection->inode)
        return;
    struct err cause;
    db_check(connection->db, &cause);
    char *aside = xasprintf("%s.damaged", index->path);
    if (rename(index->path, aside) == 0)
        log_warn("the index is damaged (%s); it is now %s, and a new one is being built", cause.msg,
                 aside);
    free(aside);
}

static int open_file(struct ref_index *index, struct connection *out, struct err *err) {
    if (current_inode(index) == 0 && make_empty_file(index, err) < 0)
        return -1;
    struct db *db = db_open(index->path);
    *out = (struct connection){.db = db, .inode = current_inode(index), .busy = true};
    int64_t version = db_number(db, "PRAGMA user_version", "");
    if (version < 0 || version > HIGHEST_PLAUSIBLE_VERSION)
        db_set_damaged(db, "its version number is none that a release has");
    else if (version > CATALOG_VERSION)
        return err_set(err, ERR_UNSUPPORTED,
                       "%s was written by a newer release of Tarn (index version %" PRId64
                       ", and this one reads %d); upgrade Tarn, or give another --state-dir",
                       index->path, version, CATALOG_VERSION);
    db_script(db, "PRAGMA synchronous = NORMAL; PRAGMA journal_mode = WAL;"
                  "PRAGMA journal_size_limit = 16777216; PRAGMA secure_delete = OFF;"
                  "PRAGMA cell_size_check = ON");
    if (version != CATALOG_VERSION)
        db_script(db, schema);
    /* It reads no row: preparing it shows that the schema is whole. */
    db_run(db, "SELECT 1 FROM tables, versions, refs, memos, sightings LIMIT 0", "");
    /* No part of the format: earlier releases keep it up without knowing of it. */
    db_script(db,
              "CREATE INDEX IF NOT EXISTS reaching ON tables (store, root) WHERE outside_sum != 0");
    return db_check(db, err);
}

static int open_connection(struct ref_index *index, struct connection *out, struct err *err) {
    int lock = lock_files(index, err);
    if (lock < 0)
        return -1;
    int rc = -1;
    for (int tries = 0; tries < 2; tries++) {
        *out = (struct connection){0};
        rc = open_file(index, out, err);
        if (rc == 0)
            break;
        bool damaged = out->db && db_damaged(out->db);
        if (damaged)
            set_aside(index, out);
        db_close(out->db, true);
        if (!damaged)
            break;
    }
    close(lock);
    return rc;
}

/* Also closes idle connections to a file that has been replaced. */
static struct db *take_idle(struct ref_index *index) {
    ino_t inode = current_inode(index);
    struct db *found = NULL;
    lock_take(&index->lock);
    for (size_t i = index->count; i-- > 0;) {
        struct connection *connection = &index->connections[i];
        if (connection->busy)
            continue;
        if (connection->inode != inode) {
            db_close(connection->db, true);
            *connection = index->connections[--index->count];
        } else if (!found) {
            connection->busy = true;
            found = connection->db;
        }
    }
    lock_release(&index->lock);
    return found;
}

int ref_index_connect(struct ref_index *index, struct db **out, struct err *err) {
    *out = take_idle(index);
    if (*out)
        return 0;
    struct connection connection;
    if (open_connection(index, &connection, err) < 0)
        return -1;
    lock_take(&index->lock);
    index->connections =
        xrealloc(index->connections, (index->count + 1) * sizeof *index->connections);
    index->connections[index->count++] = connection;
    lock_release(&index->lock);
    *out = connection.db;
    return 0;
}

static void close_connection(struct ref_index *index, const struct connection *connection) {
    struct err ignored;
    int lock = lock_files(index, &ignored);
    if (lock >= 0 && db_damaged(connection->db))
        set_aside(index, connection);
    db_close(connection->db, lock < 0 || current_inode(index) != connection->inode);
    if (lock >= 0)
        close(lock);
}

void ref_index_release(struct ref_index *index, struct db *db) {
    if (!db)
        return;
    lock_take(&index->lock);
    size_t idle = 0;
    size_t own = 0;
    for (size_t i = 0; i < index->count; i++) {
        idle += !index->connections[i].busy;
        if (index->connections[i].db == db)
            own = i;
    }
    struct connection connection = index->connections[own];
    bool keep = idle < MAX_IDLE && !db_failed(db);
    if (keep)
        index->connections[own].busy = false;
    else
        index->connections[own] = index->connections[--index->count];
    lock_release(&index->lock);
    if (!keep)
        close_connection(index, &connection);
}

uint64_t ref_index_damage_count(struct ref_index *index) {
    return index->damage_count;
}

int ref_index_open(struct ref_index **out, const char *state_dir, struct err *err) {
    if (make_private_folder(state_dir, err) < 0)
        return -1;
    struct ref_index *index = xcalloc(1, sizeof *index);
    index->dir = xstrdup(state_dir);
    index->path = xasprintf("%s/catalog.db", state_dir);
    index->lock_path = xasprintf("%s/catalog.lock", state_dir);
    lock_init(&index->lock, LOCK_INDEX);
    struct db *db;
    if (ref_index_connect(index, &db, err) < 0) {
        ref_index_close(index);
        return -1;
    }
    ref_index_release(index, db);
    *out = index;
    return 0;
}

void ref_index_close(struct ref_index *index) {
    if (!index)
        return;
    for (size_t i = 0; i < index->count; i++)
        close_connection(index, &index->connections[i]);
    lock_destroy(&index->lock);
    free(index->connections);
    free(index->dir);
    free(index->path);
    free(index->lock_path);
    free(index);
}
