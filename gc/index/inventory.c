#include "gc/index/inventory.h"

#include "base/lock.h"
#include "base/mem.h"
#include "base/text.h"
#include "gc/index/db.h"

#include <stdlib.h>
#include <string.h>

#define PAGE_ITEMS 256
#define TEXT_OF(number) #number
#define LIMIT(number) " LIMIT " TEXT_OF(number)

struct inventory {
    struct lock lock; /* guards the rest */
    struct db *db;
    const char **reasons; /* a row holds the place of its reason */
    size_t reason_count;
    bool has_claims;
};

struct inventory *inventory_new(void) {
    struct inventory *inventory = xcalloc(1, sizeof *inventory);
    lock_init(&inventory->lock, LOCK_INVENTORY);
    inventory->db = db_open_scratch(
        "CREATE TABLE listed (key PRIMARY KEY, etag, size, mtime_ms) WITHOUT ROWID;"
        "CREATE TABLE classes (key PRIMARY KEY, etag, size, mtime_ms, rank) WITHOUT ROWID;"
        "CREATE TABLE file_sets (file_set, owner, rank, key, etag, size, mtime_ms, reason, first, "
        "last,"
        "  PRIMARY KEY (file_set, owner, rank, key)) WITHOUT ROWID;"
        "CREATE TABLE claims (backwards, referrer, name, address, loose, until_ms, own, size,"
        "  PRIMARY KEY (name, referrer)) WITHOUT ROWID;"
        "CREATE INDEX ends ON claims (backwards);"
        "CREATE INDEX own_ends ON claims (referrer, backwards) WHERE own");
    return inventory;
}

void inventory_free(struct inventory *inventory) {
    if (!inventory)
        return;
    db_close(inventory->db, false);
    lock_destroy(&inventory->lock);
    free((void *)inventory->reasons);
    free(inventory);
}

static struct db *enter(struct inventory *inventory) {
    lock_take(&inventory->lock);
    return inventory->db;
}

static void leave(struct inventory *inventory) {
    lock_release(&inventory->lock);
}

int inventory_check(struct inventory *inventory, struct err *err) {
    int rc = db_check(enter(inventory), err);
    leave(inventory);
    return rc;
}

void inventory_add(struct inventory *inventory, const struct object *objects, size_t count) {
    struct db *db = enter(inventory);
    for (const struct object *object = objects; count-- > 0; object++)
        if (object->size > 0 || !text_ends_with(object->key, "/"))
            db_run(db, "INSERT OR REPLACE INTO listed VALUES (?, ?, ?, ?)", "ttii", object->key,
                   object->etag, (int64_t)object->size, object->mtime_ms);
    leave(inventory);
}

static struct object object_from_row(sqlite3_stmt *row) {
    return (struct object){
        .key = xstrdup(db_text(row, 0)),
        .etag = xstrdup(db_text(row, 1)),
        .size = (uint64_t)sqlite3_column_int64(row, 2),
        .mtime_ms = sqlite3_column_int64(row, 3),
    };
}

bool inventory_find(struct inventory *inventory, const char *key, struct object *out) {
    struct db *db = enter(inventory);
    sqlite3_stmt *row = db_query(db, "SELECT * FROM listed WHERE key = ?", "t", key);
    bool found = db_next(db, row);
    if (found && out)
        *out = object_from_row(row);
    db_end(row);
    leave(inventory);
    return found;
}

static int64_t reason_number(struct inventory *inventory, const char *reason) {
    size_t i = 0;
    while (i < inventory->reason_count && inventory->reasons[i] != reason)
        i++;
    if (i == inventory->reason_count)
        *ARRAY_ADD(inventory->reasons, inventory->reason_count) = reason;
    return (int64_t)i;
}

void inventory_put(struct inventory *inventory, enum file_set file_set, size_t table,
                   const struct file_set_item *item) {
    const struct object *object = &item->object;
    struct db *db = enter(inventory);
    if (file_set == SET_CLASSES)
        db_run(db, "INSERT OR REPLACE INTO classes VALUES (?, ?, ?, ?, ?)", "ttiii", object->key,
               object->etag, (int64_t)object->size, object->mtime_ms, item->rank);
    else
        db_run(db, "INSERT OR REPLACE INTO file_sets VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
               "iiittiiiii", (int64_t)file_set, (int64_t)table, item->rank, object->key,
               object->etag, (int64_t)object->size, object->mtime_ms,
               reason_number(inventory, item->reason), item->versions.first, item->versions.last);
    leave(inventory);
}

void inventory_clear_plan(struct inventory *inventory, size_t table) {
    db_run(enter(inventory), "DELETE FROM file_sets WHERE file_set IN (?, ?) AND owner = ?", "iii",
           (int64_t)SET_PLANNED, (int64_t)SET_LIVENESS, (int64_t)table);
    leave(inventory);
}

void file_set_open(struct file_set_cursor *cursor, struct inventory *inventory,
                   enum file_set file_set, size_t table, const char *prefix) {
    *cursor = (struct file_set_cursor){
        .inventory = inventory,
        .file_set = file_set,
        .table = table,
        /* A local file's name may be any bytes, even those that mark an address. */
        .end = *prefix ? db_prefix_end(prefix) : xstrdup("\xff\xff\xff\xff"),
        .page = xcalloc(PAGE_ITEMS, sizeof *cursor->page),
        .more = true,
    };
    buf_add_text(&cursor->from, prefix);
}

static void drop_page(struct file_set_cursor *cursor) {
    for (size_t i = 0; i < cursor->count; i++)
        object_free(&cursor->page[i].object);
    cursor->count = cursor->next = 0;
}

static sqlite3_stmt *query_page(struct db *db, const struct file_set_cursor *cursor) {
    const char *from = buf_text(&cursor->from);
    if (cursor->file_set == SET_LISTED)
        return db_query(db,
                        "SELECT * FROM listed WHERE key >= ? AND key < ?"
                        " ORDER BY key" LIMIT(PAGE_ITEMS),
                        "tt", from, cursor->end);
    if (cursor->file_set == SET_CLASSES)
        return db_query(db,
                        "SELECT * FROM classes WHERE key >= ? AND key < ?"
                        " ORDER BY key" LIMIT(PAGE_ITEMS),
                        "tt", from, cursor->end);
    return db_query(db,
                    "SELECT key, etag, size, mtime_ms, rank, reason, first, last FROM file_sets"
                    " WHERE file_set = ? AND owner = ? AND (rank, key) >= (?, ?)"
                    " ORDER BY rank, key" LIMIT(PAGE_ITEMS),
                    "iiit", (int64_t)cursor->file_set, (int64_t)cursor->table, cursor->rank, from);
}

static void fetch_page(struct file_set_cursor *cursor) {
    drop_page(cursor);
    struct db *db = enter(cursor->inventory);
    sqlite3_stmt *row = query_page(db, cursor);
    while (db_next(db, row)) {
        struct file_set_item *item = &cursor->page[cursor->count++];
        *item = (struct file_set_item){.object = object_from_row(row)};
        if (cursor->file_set != SET_LISTED)
            item->rank = sqlite3_column_int64(row, 4);
        if (cursor->file_set != SET_LISTED && cursor->file_set != SET_CLASSES) {
            item->reason = cursor->inventory->reasons[sqlite3_column_int(row, 5)];
            item->versions.first = sqlite3_column_int64(row, 6);
            item->versions.last = sqlite3_column_int64(row, 7);
        }
    }
    leave(cursor->inventory);
    cursor->more = cursor->count == PAGE_ITEMS;
    if (cursor->more) {
        const struct file_set_item *last = &cursor->page[cursor->count - 1];
        cursor->rank = last->rank;
        buf_truncate(&cursor->from, 0);
        buf_printf(&cursor->from, "%s\x01", last->object.key);
    }
}

const struct file_set_item *file_set_next(struct file_set_cursor *cursor) {
    if (cursor->next == cursor->count && cursor->more)
        fetch_page(cursor);
    return cursor->next < cursor->count ? &cursor->page[cursor->next++] : NULL;
}

void file_set_skip(struct file_set_cursor *cursor, const char *prefix) {
    while (cursor->next < cursor->count &&
           text_starts_with(cursor->page[cursor->next].object.key, prefix))
        cursor->next++;
    if (cursor->next < cursor->count)
        return;
    char *end = db_prefix_end(prefix);
    cursor->more &= *prefix != '\0';
    buf_truncate(&cursor->from, 0);
    buf_add_text(&cursor->from, end);
    free(end);
}

void file_set_close(struct file_set_cursor *cursor) {
    drop_page(cursor);
    free(cursor->page);
    free(cursor->end);
    buf_free(&cursor->from);
}

/* Reverses the text, so that texts with the same ending sort together. The caller frees it; NULL
 * gives NULL. */
static char *backwards(const char *before, const char *text) {
    char *turned = text ? xasprintf("%s%s", before, text) : NULL;
    for (size_t i = 0, length = turned ? strlen(turned) : 0; i < length / 2; i++) {
        char first = turned[i];
        turned[i] = turned[length - 1 - i];
        turned[length - 1 - i] = first;
    }
    return turned;
}

void inventory_add_claim(struct inventory *inventory, const struct claim *claim) {
    char *turned = backwards("", claim->address);
    db_run(enter(inventory),
           "INSERT INTO claims VALUES (?, ?, ?, ?, ?, ?6, ?7, ?8)"
           " ON CONFLICT DO UPDATE SET until_ms = max(until_ms, ?6)",
           "tittiiii", turned, (int64_t)claim->referrer, claim->name, claim->address,
           (int64_t)claim->loose, claim->until_ms, (int64_t)claim->own, (int64_t)claim->size);
    inventory->has_claims = true;
    leave(inventory);
    free(turned);
}

void inventory_drop_claims(struct inventory *inventory, size_t referrer) {
    db_run(enter(inventory), "DELETE FROM claims WHERE referrer = ?", "i", (int64_t)referrer);
    leave(inventory);
}

#define CLAIM_COLUMNS "referrer, name, address, loose, until_ms, size"

static struct claim claim_from_row(sqlite3_stmt *row) {
    return (struct claim){.referrer = (size_t)sqlite3_column_int64(row, 0),
                          .name = db_text(row, 1),
                          .address = db_text_or_null(row, 2),
                          .loose = sqlite3_column_int(row, 3) != 0,
                          .until_ms = sqlite3_column_int64(row, 4),
                          .size = (uint64_t)sqlite3_column_int64(row, 5)};
}

void inventory_claims(struct inventory *inventory, const char *key, const char *path,
                      void (*each)(void *context, const struct claim *claim), void *context) {
    struct db *db = enter(inventory);
    if (inventory->has_claims) {
        char *start = backwards("/", path);
        char *end = db_prefix_end(start);
        sqlite3_stmt *row =
            db_query(db,
                     "SELECT " CLAIM_COLUMNS " FROM claims WHERE name = ? UNION ALL "
                     "SELECT " CLAIM_COLUMNS " FROM claims WHERE backwards >= ? AND backwards < ?",
                     "ttt", key, start, end);
        while (db_next(db, row)) {
            struct claim claim = claim_from_row(row);
            each(context, &claim);
        }
        free(end);
        free(start);
    }
    leave(inventory);
}

bool inventory_has_namesake(struct inventory *inventory, size_t referrer, const char *base) {
    struct db *db = enter(inventory);
    bool found = false;
    if (inventory->has_claims) {
        char *start = backwards("/", base);
        char *end = db_prefix_end(start);
        found = db_number(
            db,
            "SELECT 1 FROM claims WHERE own AND referrer = ? AND backwards >= ? AND backwards < ?",
            "itt", (int64_t)referrer, start, end);
        free(end);
        free(start);
    }
    leave(inventory);
    return found;
}

void inventory_all_claims(struct inventory *inventory,
                          void (*each)(void *context, const struct claim *claim, bool listed),
                          void *context) {
    struct db *db = enter(inventory);
    if (inventory->has_claims) {
        sqlite3_stmt *row = db_query(
            db, "SELECT " CLAIM_COLUMNS ", name IN (SELECT key FROM listed) FROM claims", "");
        while (db_next(db, row)) {
            struct claim claim = claim_from_row(row);
            each(context, &claim, sqlite3_column_int(row, 6) != 0);
        }
    }
    leave(inventory);
}
