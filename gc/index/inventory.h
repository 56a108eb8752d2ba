/* gc/index/inventory.h: one listing and what was decided about it, in a scratch database, so that
 * memory does not grow with the bucket. Any thread may use it. Failures stick, and make a cursor
 * end early: call inventory_check() before acting on what was read. */
#pragma once

#include "gc/model/request.h"

struct inventory;

struct inventory *inventory_new(void);
void inventory_free(struct inventory *inventory);
int inventory_check(struct inventory *inventory, struct err *err);

/* Leaves out folder markers. */
void inventory_add(struct inventory *inventory, const struct object *objects, size_t count);
/* `out`, which may be NULL, is the caller's to free if the key was listed. */
bool inventory_find(struct inventory *inventory, const char *key, struct object *out);

/* The sets that files are sorted into. Each belongs to one table, by its number in the survey. */
enum file_set {
    SET_LISTED,   /* every file, whatever the number */
    SET_PLANNED,  /* `rank` is the stage */
    SET_CLASSES,  /* `rank` is the class; it is one set for all tables, in the order of keys */
    SET_LIVENESS, /* `rank` is 1 if it is live again, and 0 if it no longer is */
    /* Files whose time in the trash is up. In place of its ETag each has the key of the object that
     * can bring it back, and `rank` tells the batches apart. */
    SET_EXPIRING,
};

struct file_set_item {
    struct object object;
    int64_t rank;
    const char *reason; /* static */
    struct gc_span versions;
};

void inventory_put(struct inventory *inventory, enum file_set file_set, size_t table,
                   const struct file_set_item *item);
/* Empties the table's SET_PLANNED and SET_LIVENESS. */
void inventory_clear_plan(struct inventory *inventory, size_t table);

/* Gives a set's items in key order; a table's own sets are ordered by rank first. It holds no lock
 * between calls. */
struct file_set_cursor {
    struct inventory *inventory;
    enum file_set file_set;
    size_t table;
    int64_t rank;
    struct buf from;
    char *end;
    struct file_set_item *page;
    size_t count, next;
    bool more;
};

/* Only the listing and the classes can be narrowed by `prefix`. */
void file_set_open(struct file_set_cursor *cursor, struct inventory *inventory,
                   enum file_set file_set, size_t table, const char *prefix);
/* NULL at the end. The item lives until the next call. */
const struct file_set_item *file_set_next(struct file_set_cursor *cursor);
/* Goes on after the last key that starts with `prefix`, which the item just given does. */
void file_set_skip(struct file_set_cursor *cursor, const char *prefix);
void file_set_close(struct file_set_cursor *cursor);

/* A reference from one table that may keep a file of another. */
struct claim {
    size_t referrer;
    const char *name;    /* the key that it surely means, or a name that is no key */
    const char *address; /* for matching by its end, or NULL */
    bool loose;          /* nothing says where in this store it might be */
    int64_t until_ms;
    uint64_t size; /* of a data file, by the referrer's metadata; or 0 */
    bool own;      /* only for adding it: its referrer is one of the survey's tables */
};

void inventory_add_claim(struct inventory *inventory, const struct claim *claim);
void inventory_drop_claims(struct inventory *inventory, size_t referrer);
/* Gives each claim that has the key for its name, or whose address ends with '/' and the path; one
 * may come twice. It must not call the inventory. */
void inventory_claims(struct inventory *inventory, const char *key, const char *path,
                      void (*each)(void *context, const struct claim *claim), void *context);
/* Whether the address of any claim of that table of the survey has this base name. */
bool inventory_has_namesake(struct inventory *inventory, size_t referrer, const char *base);
/* Gives every claim likewise, and whether its name is a key of the listing. */
void inventory_all_claims(struct inventory *inventory,
                          void (*each)(void *context, const struct claim *claim, bool listed),
                          void *context);
